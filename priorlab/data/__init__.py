"""Collections, and the readers that turn users' files into them."""
