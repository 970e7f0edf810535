"""Layers written in primitives, which every frontend shares."""
