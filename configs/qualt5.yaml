# QualT5 the paper's way: binary cross-entropy on relevant passages against negatives, with no query and no likelihood.
#   priorlab train --config qualt5 --data SOURCE --out RUN        (or --triples FILE in place of --data)
# Add --likelihood.mined 10 to mine BM25 negatives beside the judged ones, and --priors.quality.tune lora for LoRA.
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
