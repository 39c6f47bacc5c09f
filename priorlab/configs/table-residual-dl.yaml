# Residual against plain training, on TREC DL.
# MiniLM re-scores a depth-100 BM25 run. The head is trained on a sample of MS MARCO.
#   priorlab table --config table-residual-dl --data TREC_DL --training-data MSMARCO_TRAIN --out FOLDER
splits: [dl19, dl20]
likelihoods:
  BM25: runs/bm25.run.gz
  MiniLM: {likelihood: runs/bm25.run.gz, stages: {rerank: {likelihood: dense, depth: 100}}}
training_likelihoods:
  MiniLM: {type: judged, scorer: dense}
systems:
  plain:
    config: passage-prior
    where: {part: [labelled, dl21-22]}
    training: {residual: false}
    stages: {fuse: {guard: false}}
  residual:
    config: passage-prior
    where: {part: [labelled, dl21-22]}
    stages: {fuse: {guard: false}}
seeds: [0, 1, 2]
depth: 100
metrics: [nDCG@10]
