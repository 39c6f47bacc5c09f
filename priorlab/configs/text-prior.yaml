# Correct dense search with a prior that reads the text.
# It is a linear head on a frozen encoder, and needs nothing but text and judgments.
#   priorlab train --config text-prior --data SOURCE --out RUN
likelihood: dense
priors:
  embedding:
