"""Operators, users' own kernels, and distance search."""
