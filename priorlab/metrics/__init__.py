"""Metric arithmetic and significance tests, in NumPy."""
