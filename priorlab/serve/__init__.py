"""Ranking new queries with a fitted model."""
