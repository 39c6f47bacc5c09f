# Return only as many results as are worth their cost.
# Here a miss costs as much as ten irrelevant results.
#   priorlab train --from RUN --config cutoff --out NEW
stages:
  calibrate:
  cutoff: {c_fp: 1, c_fn: 10}
