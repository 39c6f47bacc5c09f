# The paper's Table 2, made small enough for a CPU.
# It takes depth-100 run files of TREC DL 2019 and 2020, and trains priors on a sample of MS MARCO.
#   priorlab table --config table2-small --data TREC_DL --training-data MSMARCO_TRAIN --out FOLDER
splits: [dl19, dl20]
likelihoods:
  BM25: {type: run_file, path: runs/bm25.run.gz}
  # The run's scores are near 1e5 and its quantisation is not recorded. For γ = 1 to mean anything, bring them near 20.
  SPLADE: {type: run_file, path: runs/splade.run.gz, multiplier: 2e-4}
  TAS-B: {type: run_file, path: runs/tasb.run.gz}
systems:
  QualT5:
    config: qualt5
    where: {part: [labelled, dl21-22]}
    training: {epochs: 1}
    stages: {fuse: {guard: false}}
  head:
    config: passage-prior
    where: {part: [labelled, dl21-22]}
    stages: {fuse: {guard: false}}
gammas: [1, learned]
prune_by: QualT5
prune_within_pool: true
depth: 100
rerankers:
  CE: {type: cross_encoder, model: cross-encoder/ms-marco-MiniLM-L6-v2}
rerank_depth: 20
metrics: [nDCG@10, AP(rel=2), R(rel=2)@20]
