# Also learn from the corpus's numbers and categories.
#   priorlab train --config fields --data SOURCE --out RUN
recipe: true
priors:
  fields: {}
