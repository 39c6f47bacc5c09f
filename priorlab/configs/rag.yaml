# Fill a language model's context within a token budget.
# It takes the passages of most expected relevance. Name your model's tokenizer.
#   priorlab train --from RUN --config rag --stages.budget.tokens 512 --out NEW
stages:
  calibrate:
  budget: {tokens: 2048, tokenizer: HuggingFaceTB/SmolLM2-135M-Instruct}
