"""A click log as labels: the roles of its queries, position bias, and the estimate of a ranking's clicks."""
