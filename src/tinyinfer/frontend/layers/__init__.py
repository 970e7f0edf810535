"""Reads layer lists."""
