"""A fitted model against the same without priors."""
