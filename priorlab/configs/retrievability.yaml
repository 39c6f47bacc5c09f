# Demote a dense retriever's hubs. It needs no labels.
# Correct a dense retriever for its hubs. The weight is fixed, so no judgments are needed.
#   priorlab train --likelihood dense --config retrievability --data SOURCE --out RUN
likelihood: dense
priors:
  retrievability: {}
stages:
  fuse: {gamma: 0.25}
