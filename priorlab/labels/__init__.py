"""What priors are fitted to: a target and a weight for each candidate."""
