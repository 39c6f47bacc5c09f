# Rank for each user, without what they have seen.
# p(q|d) · p(d|u) · p(d): rank every document for a user, leaving out what they have seen.
#   priorlab train --config personal --data SOURCE --out RUN
likelihood: {type: bm25, k1: 0.9, b: 0.4, match_all: true}
stages:
  retrieve: {depth: 10000, exclude_seen: true, whole_corpus: true}
training:
  pool: 1000
evaluation:
  unit: user
