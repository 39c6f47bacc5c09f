# A W&B sweep over training settings, scored on dev queries that did not fit λ.
# Put your own source after --data, then:
#   wandb sweep --project priorlab sweeps/training.yaml
#   wandb agent SWEEP_ID
method: bayes
run_cap: 30
metric: {name: dev/held_out/nDCG@10, goal: maximize}
parameters:
  training.loss: {values: [pairwise, pointwise, listwise]}
  training.focus: {values: [0, 0.3, 0.5]}
  training.joint: {values: [true, false]}
  training.learning_rate: {distribution: log_uniform_values, min: 0.005, max: 0.2}
command:
  - ${env}
  - priorlab
  - train
  - --data
  - demo
  - --wandb.project
  - priorlab
  - --out
  - runs/sweep-{hash}
  - --overwrite
  - ${args}
