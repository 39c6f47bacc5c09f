# Train QualT5 the paper's way, without a ranker.
# The loss is binary cross-entropy on relevant passages against negatives, with no query.
#   priorlab train --config qualt5 --data SOURCE --out RUN        (or --triples FILE in place of --data)
# Without judged negatives it mines BM25's; --likelihood.mined 10 always does. For LoRA: --priors.quality.tune lora.
likelihood:
  type: judged
  scorer: {type: bm25, scale: terrier}
priors:
  quality: {type: qualt5, model: google/flan-t5-small, tune: full, learning_rate: 3e-4}
training:
  loss: pointwise
  residual: false
  sample: 4
  batch_size: 6
  epochs: 2
  decay: 0.4
