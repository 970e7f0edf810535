"""Compares a GPU's results with a reference's."""
