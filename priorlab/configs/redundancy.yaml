# Demote outdated copies. It needs no labels.
# It tells them by a pattern, or else by the dates of near-copies. The weight is fixed.
#   priorlab train --config redundancy --priors.redundancy.prefer.file 'docs/*' --corpus FOLDER --out RUN
priors:
  redundancy: {}
stages:
  # This prior's standard deviation is at most 0.5, so a copy loses at least 3 in log-odds.
  # Without labels, that is 3 standard deviations of the ranker's scores.
  fuse: {weights: {redundancy: 1.5}}
