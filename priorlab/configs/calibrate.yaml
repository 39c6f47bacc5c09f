# Give each result its probability of being relevant.
#   priorlab train --from RUN --config calibrate --out NEW
stages:
  calibrate: {method: platt, depth: 100}
