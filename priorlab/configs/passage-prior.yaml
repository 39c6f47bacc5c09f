# Train a text prior to take to other collections.
# It is a linear head on a frozen cross-encoder that reads no query.
#   priorlab train --config passage-prior --data SOURCE --out RUN
#   priorlab train --from RUN --data OTHER --out NEW        (refits λ alone)
likelihood:
  type: judged
  scorer: {type: bm25, scale: terrier}
priors:
  quality: {type: embedding, model: cross-encoder/ms-marco-MiniLM-L6-v2, layers: [-2], deviation: 1.5}
