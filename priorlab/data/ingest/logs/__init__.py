"""A click log, from the shapes that it comes in to counts for each query, document and position."""
