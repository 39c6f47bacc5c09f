# A text prior without judgments: a cross-encoder's scores of the top candidates stand in for them.
#   priorlab train --config teacher --corpus FILE --queries FILE --out RUN
priors:
  embedding:
training:
  teacher: {type: cross_encoder, model: cross-encoder/ms-marco-MiniLM-L6-v2}
  teacher_depth: 30
