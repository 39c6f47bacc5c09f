# Add a cross-encoder after the priors.
# BM25 and priors choose 20 candidates; a cross-encoder re-ranks them, and the fused score is carried into its own.
#   priorlab train --config rerank --data SOURCE --out RUN
stages:
  fuse:
  rerank:
    likelihood: {type: cross_encoder, model: cross-encoder/ms-marco-MiniLM-L6-v2}
    depth: 20
  fuse-again: {type: fuse, carry: true}
evaluation:
  metrics: [nDCG@10, RR, R@20]
