"""A run's score curve as an SQL expression of `raw`. It mirrors `core/score_curve.py`."""

from priorlab.exporters.composed import Incoming


def curve_sql(incoming: Incoming) -> str:
    curve, score = incoming.curve, f"(raw * {_number(incoming.factor)})"
    knots = curve.scores
    if curve.is_identity:
        return score
    above_foot = f"{score} - {_number(knots[0])}"
    if curve.name == "rank":
        below = _soft_log(f"least({above_foot}, 0)", knots[1] - knots[0])
        above = _soft_log(f"greatest({score} - {_number(knots[-1])}, 0)", knots[-1] - knots[-2])
        return f"{_interpolated(score, knots, curve.values)} + ({below} + {above}) / 10"
    from_foot = _soft_log(above_foot, knots[1] - knots[0])
    if curve.name == "log":
        return from_foot
    return f"{from_foot} - {_soft_log(f'{_number(knots[-1])} - {score}', knots[-1] - knots[-2])}"


def _interpolated(score: str, knots: tuple[float, ...], values: tuple[float, ...]) -> str:
    return (
        "(SELECT y[k] + (y[k + 1] - y[k]) * (at - x[k]) / (x[k + 1] - x[k]) "
        f"FROM (SELECT {_array(knots)} AS x, {_array(values)} AS y) AS knots, "
        f"LATERAL (SELECT least(greatest({score}, x[1]), x[{len(knots)}]) AS at) AS clipped, "
        f"LATERAL (SELECT least(width_bucket(at, x), {len(knots) - 1}) AS k) AS segment)"
    )


def _soft_log(distance: str, unit: float) -> str:
    return f"asinh(({distance}) / {_number(unit)})"


def _number(value: float) -> str:
    return f"'{float(value)!r}'::float8"


def _array(values: tuple[float, ...]) -> str:
    return f"'{{{','.join(repr(float(value)) for value in values)}}}'::float8[]"
