# The default recipe, and one prior over all the corpus's numbers, categories and lists.
#   priorlab train --config fields --data SOURCE --out RUN
recipe: true
priors:
  fields: {}
