# Give new documents a set share of the top 10.
# Here documents under a year old get 30%. `evaluate --details` reports what that costs.
#   priorlab train --from RUN --config exposure --out NEW
stages:
  exposure:
    group: {younger_than_days: 365}
    share: 0.3
    k: 10
