# The paper's Table 2 at full size. It needs a GPU.
#   priorlab table --config table2 --rerankers.CE.trust_remote_code true --out FOLDER
# monoELECTRA's port runs code of its own; read it before you allow that.
data: irds:dl19=msmarco-passage/trec-dl-2019/judged,dl20=msmarco-passage/trec-dl-2020/judged
splits: [dl19, dl20]
likelihoods:
  BM25: {type: bm25, scale: terrier}
  SPLADE: {type: splade, model: naver/splade-cocondenser-ensembledistil}
systems:
  QualT5-Tiny: {priors: {quality: {type: qualt5, model: pyterrier-quality/qt5-tiny}}}
  QualT5-Small: {priors: {quality: {type: qualt5, model: pyterrier-quality/qt5-small}}}
  QualT5-Base: {priors: {quality: {type: qualt5, model: pyterrier-quality/qt5-base}}}
gammas: [1, learned]
prune_by: QualT5-Small
prune_share: 0.2
depth: 1000
rerankers:
  CE: {type: cross_encoder, model: cross-encoder/monoelectra-base}
  LLM: {type: listwise, model: castorini/rank_zephyr_7b_v1_full}
rerank_depth: 100
metrics: [nDCG@10, AP(rel=2), R(rel=2)@100]
