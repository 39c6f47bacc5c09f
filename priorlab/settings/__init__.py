"""A config: its keys, its files, and the default recipe."""
