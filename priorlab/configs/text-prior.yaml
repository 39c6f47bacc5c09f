# Correct dense search with a prior that reads the text.
# A dense likelihood, corrected by a linear head on a frozen encoder. It needs nothing but text and judgments.
#   priorlab train --config text-prior --data SOURCE --out RUN
likelihood: dense
priors:
  embedding:
