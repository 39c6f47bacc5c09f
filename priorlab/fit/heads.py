"""Fit the trainable priors on the training queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from lightning.pytorch.strategies import DDPStrategy

from priorlab.build.settings import Training
from priorlab.core.arrays import query_chunks
from priorlab.core.candidates import Candidates
from priorlab.core.console import notice
from priorlab.core.context import Context
from priorlab.core.errors import PriorlabError, under_key
from priorlab.fit.datamodule import CandidateData, Examples, candidate_features
from priorlab.fit.epochs import Epochs, SaveEachEpoch
from priorlab.fit.lists import Lists
from priorlab.fit.prior_module import PriorModule
from priorlab.fit.trainer import SafetensorsCheckpoints, quiet_trainer
from priorlab.metrics.judgments import Judgments
from priorlab.posterior.composer import Composer
from priorlab.posterior.stage import Request
from priorlab.priors.prior_set import PriorSet
from priorlab.priors.text import TextPrior

LogEpoch = Callable[[str, dict[str, float]], None]


@dataclass(frozen=True)
class Labelled:
    """A split's queries, candidates and judgments."""

    request: Request
    ranking: Candidates
    judgments: Judgments


def fit_heads(
    priors: PriorSet, train: Labelled, dev: Labelled, settings: Training, seed: int, folder: Path, log: LogEpoch
) -> None:
    """Afterwards every prior is frozen. `folder` holds the checkpoints that a second call resumes from."""
    torch.manual_seed(seed)
    rows, context = _distinct(train.ranking, train.request.context, len(priors.evidence.corpus))
    trainable = [name for name in priors.names if priors[name].is_trainable]
    if trainable and not len(rows):
        raise PriorlabError("the likelihood retrieves nothing for the training queries")
    for name in priors.names:
        if not priors[name].is_loaded:
            with under_key("priors", name):
                priors[name].prepare(rows, context)
    frozen = [name for name in priors.names if name not in trainable]
    for name in frozen:
        priors[name].eval()
    groups = [trainable] * bool(trainable) if settings.joint else [[name] for name in trainable]
    for number, names in enumerate(groups):
        _fit(
            priors, names, frozen * settings.joint, (train, dev), settings, seed, folder / f"{number}.safetensors", log
        )
    for name in trainable:
        priors[name].cpu().eval().requires_grad_(False)


def _fit(
    priors: PriorSet,
    names: list[str],
    frozen: list[str],
    splits: tuple[Labelled, Labelled],
    settings: Training,
    seed: int,
    checkpoint: Path,
    log: LogEpoch,
) -> None:
    frozen = frozen * settings.residual
    train = _examples(splits[0], priors, names, frozen, settings, ())
    data = CandidateData(
        train, _examples(splits[1], priors, names, frozen, settings, train.lists.spreads), settings, seed
    )
    if not len(data.queries):
        notice(f"no training query has a relevant candidate, so nothing is learned for: {', '.join(names)}")
        return
    base_rate = np.clip(np.count_nonzero(train.lists.gains) / train.lists.valid.sum(), 1e-6, 1 - 1e-6)
    heads, offsets = {name: priors[name] for name in names}, Composer(frozen, train.lists.spreads)
    module = PriorModule(heads, offsets, settings, len(data.queries), float(np.log(base_rate / (1 - base_rate))))
    epochs = Epochs(data, lambda figures: log("+".join(names), figures))
    if resumes := checkpoint.is_file():
        epochs.load_state_dict(SafetensorsCheckpoints().load_checkpoint(checkpoint)["callbacks"][epochs.state_key])
        for figures in epochs.history:
            log("+".join(names), figures)
    if not epochs.is_finished:
        is_shared = settings.devices * settings.nodes > 1
        # Tabular priors are too small to gain from a GPU.
        reads_text = any(isinstance(prior, TextPrior) for prior in heads.values())
        automatic = "cuda" if reads_text and torch.cuda.is_available() else "cpu"
        accelerator = automatic if settings.accelerator == "auto" else settings.accelerator
        if accelerator == "cuda" and torch.cuda.device_count() < settings.devices:
            raise PriorlabError(
                f"training.devices is {settings.devices}, and torch sees {torch.cuda.device_count()} GPUs"
            )
        with quiet_trainer(
            accelerator=accelerator,
            devices=settings.devices,
            num_nodes=settings.nodes,
            strategy=DDPStrategy(find_unused_parameters=True, broadcast_buffers=False) if is_shared else "auto",
            max_epochs=settings.epochs,
            reload_dataloaders_every_n_epochs=1,
            callbacks=[epochs, SaveEachEpoch(checkpoint)],
        ) as trainer:
            trainer.fit(module, datamodule=data, ckpt_path=checkpoint if resumes else None)
    module.load_state_dict(epochs.best, strict=False)


def _examples(
    split: Labelled, priors: PriorSet, names: list[str], frozen: list[str], settings: Training, spreads: Sequence[float]
) -> Examples:
    rows, grades = split.ranking.rows, split.judgments.grades_of(split.ranking.rows)
    columns = [split.ranking.scores, *(split.request.prior(name, rows) for name in frozen)]
    lists = Lists.of(columns, grades, settings.unjudged == "skip", spreads)
    features = {name: candidate_features(priors[name], rows, split.request.context) for name in names}
    return Examples(rows, grades, lists, features, split.judgments)


def _distinct(ranking: Candidates, context: Context, documents: int) -> tuple[np.ndarray, Context]:
    """Each candidate once, with the context of one of the queries that retrieved it."""
    owner = np.full(documents + 1, -1, np.int32)  # padding lands on the extra last entry
    for chunk in query_chunks(ranking.rows.shape):
        owner[ranking.rows[chunk]] = np.arange(chunk.start, chunk.stop)[:, None]
    rows = np.flatnonzero(owner[:-1] >= 0)
    return rows, context[owner[rows]]
