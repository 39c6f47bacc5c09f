"""Text models on whatever device there is, each beside its peer."""
