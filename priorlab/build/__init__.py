"""A config becomes an experiment: its collection, splits, likelihood, priors and stages."""
