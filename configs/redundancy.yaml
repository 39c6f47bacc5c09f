# Demote near-copies, and keep the newest of each. The weight is fixed, so no judgments are needed.
#   priorlab train --config redundancy --corpus FOLDER --out RUN
priors:
  redundancy: {}
stages:
  # This prior's spread is at most 0.5, so a copy loses at least 3 in log-odds: without labels, 3 deviations of the scores.
  fuse: {weights: {redundancy: 1.5}}
