# Train a text prior from a cross-encoder, without labels.
# The cross-encoder's scores of the top candidates stand in for judgments.
#   priorlab train --config teacher --corpus FILE --queries FILE --out RUN
priors:
  embedding:
labels:
  type: teacher
  likelihood: {type: cross_encoder, model: cross-encoder/ms-marco-MiniLM-L6-v2}
  depth: 30
