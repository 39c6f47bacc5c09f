"""A config becomes a run; a run evaluates and serves."""
