# Give new documents a set share of the top 10.
# Give documents under a year old 30% of the top 10, and report what that costs.
#   priorlab train --from RUN --config exposure --out NEW
stages:
  exposure:
    group: {younger_than_days: 365}
    share: 0.3
    k: 10
