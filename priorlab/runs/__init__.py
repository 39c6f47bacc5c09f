"""A saved run: opening it, tracking it, and comparing it with others."""
