# The default recipe, and what was chosen for past queries with the same words.
#   priorlab train --config intent --data SOURCE --out RUN
recipe: true
priors:
  intent: {}
