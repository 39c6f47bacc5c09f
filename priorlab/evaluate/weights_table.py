"""Each λ, and what its prior learned."""

from typing import Any

from priorlab.core.table import Table
from priorlab.labels.base import Labels
from priorlab.labels.none import UNMEASURED
from priorlab.posterior.fuse import Fuse
from priorlab.posterior.model import Model
from priorlab.posterior.rerank import EARLIER


def weights_table(model: Model, labels: Labels) -> Table:
    fusions = model.posterior.fusions
    rows = []
    unit = "log-odds of relevance" if labels.exist else "standard deviations of the ranker's score,"
    notes = [f"λ is in {unit} for one standard deviation of a prior. γ multiplies its raw value."]
    for stage, fuse in fusions.items():
        for name, weight in fuse.composer.weights.items():
            row: dict[str, Any] = {"stage": stage} if len(fusions) > 1 else {}
            row["prior"] = name
            row["λ"] = weight if fuse.gamma is None else None
            row["γ"] = fuse.composer.gammas[name]
            row["what it learned"] = _about(model, fuse, name)
            rows.append(row)
        if not fuse.served_curve.is_identity:
            notes.append(
                f"{stage}: the incoming score goes through a {fuse.served_curve.name} curve, in whose units γ is."
            )
        if not fuse.composer.is_sum:
            notes.append(
                f"{stage}: λ and γ are the coefficients of your composer, whose `forward` decides what they add."
            )
        if fuse.fitted.note:
            notes.append(f"{stage}: {fuse.fitted.note}")
    if any(prior.held_out for prior in model.priors.priors.values()) and not model.partition.has_own_dev:
        notes.append(model.partition.how_dev_is_scored)
    if not labels.exist:
        notes.append(f"{UNMEASURED.capitalize()}.")
    title = "Weights" if model.partition.dev.split or not labels.origin else f"Weights, {labels.origin}"
    return Table(title, rows, notes, private=["what it learned"])


def brief_weights_table(model: Model, labels: Labels) -> Table:
    """Without γ and its notes, which only someone who adds the priors by hand needs."""
    table = weights_table(model, labels)
    is_raw = any(row["λ"] is None for row in table.rows)
    rows = [{column: cell for column, cell in row.items() if column != "γ" or is_raw} for row in table.rows]
    if not is_raw:
        rows = [row | {"λ": f"{row['λ']:.2f}"} for row in rows]
    notes = ["λ is the prior's weight, on one scale for all priors."]
    notes += [fuse.fitted.note for fuse in model.posterior.fusions.values() if fuse.fitted.note and model.is_idle]
    return Table("", rows, notes)


def _about(model: Model, fuse: Fuse, name: str) -> str:
    sentences = []
    if name == EARLIER:
        sentences.append("The score from before the re-ranker.")
    elif fuse.gamma is not None:
        sentences.append("γ is fixed.")
    elif 0 < abs(fuse.composer.weights[name]) < 0.005 and name not in fuse.fixed:
        sentences.append("Adds next to nothing.")
    elif not fuse.composer.weights[name]:
        sentences.append(
            "Not used." if name in fuse.fixed or model.is_idle else "Not used: it adds nothing to the others."
        )
    else:
        sentences.append(model.priors[name].describe(fuse.composer.log_odds_per_unit(name)))
    if name in fuse.fixed:
        sentences.append("λ is fixed.")
    return " ".join(sentences).strip()
