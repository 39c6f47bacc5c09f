"""What a learned curve says, in words."""

from collections.abc import Callable

import numpy as np

QUANTILES = np.linspace(0.05, 0.95, 19)  # of the documents: the inputs that are compared, without the rare ends
_NOTICEABLE = np.log(1.05)  # in log-odds


def describe_curve(
    inputs: np.ndarray, log_odds: np.ndarray, kinds: tuple[str, str, str], show: Callable[[float], str]
) -> str:
    """`inputs` rise. `kinds` name the documents with a low, a middling and a high one."""
    best, worst = int(log_odds.argmax()), int(log_odds.argmin())
    difference = log_odds[best] - log_odds[worst]
    if not difference > _NOTICEABLE:
        return "Hardly changes the odds of relevance."
    if log_odds[best] - max(log_odds[0], log_odds[-1]) > difference / 3:
        kind = kinds[1]
    else:
        kind = kinds[2] if best > worst else kinds[0]
    return f"Favours {kind}: {times(difference)} the odds at {show(inputs[best])} as at {show(inputs[worst])}."


def times(log_odds: float) -> str:
    """As a factor on the odds."""
    return f"{rounded(float(np.exp(min(log_odds, 20))), 2)}\N{MULTIPLICATION SIGN}"


def rounded(value: float, digits: int = 4) -> str:
    """To so many significant digits, and never in scientific notation."""
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"
    return np.format_float_positional(value, digits, fractional=False, trim="-")
