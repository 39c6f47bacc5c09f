# Also learn which documents go with which query words.
#   priorlab train --config intent --data SOURCE --out RUN
recipe: true
priors:
  intent: {}
