# Residual against plain training, on any collection.
# It trains one head over BM25 and MiniLM, with three seeds.
#   priorlab table --config table-residual --data SOURCE --out FOLDER
likelihoods:
  BM25: bm25
  MiniLM: dense
systems:
  plain: {priors: {embedding: {}}, training: {residual: false}, stages: {fuse: {guard: false}}}
  residual: {priors: {embedding: {}}, stages: {fuse: {guard: false}}}
seeds: [0, 1, 2]
metrics: [nDCG@10]
