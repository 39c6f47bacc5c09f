# Demote a dense retriever's hubs. It needs no labels.
# The weight is fixed.
#   priorlab train --likelihood dense --config retrievability --data SOURCE --out RUN
likelihood: dense
priors:
  retrievability: {}
stages:
  fuse: {gamma: 0.25}
