# The paper's pipeline: BM25, QualT5, a cross-encoder.
# It adds QualT5 to BM25's top 1000 with γ = 1, re-ranks the top 100, and drops the prior.
#   priorlab train --config paper --data SOURCE --out RUN
likelihood: {type: bm25, scale: terrier}
priors:
  quality: {type: qualt5, model: pyterrier-quality/qt5-small}
stages:
  retrieve: {depth: 1000}
  fuse: {gamma: 1}
  rerank:
    # monoELECTRA's port runs code of its own. Read it, then add
    #   --stages.rerank.likelihood.trust_remote_code true
    likelihood: {type: cross_encoder, model: cross-encoder/monoelectra-base}
    depth: 100
