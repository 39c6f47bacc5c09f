# Train a stacked config against the ranker's errors.
# It stacks on a config that does not:
#   priorlab train --config qualt5 --config residual --data SOURCE --out RUN
training:
  loss: listwise
  residual: true
