"""Frozen query-dependent scorers, s(q, d)."""
