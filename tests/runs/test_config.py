import pytest

from priorlab.analysis.study import read_study, stacked
from priorlab.core.component import build
from priorlab.likelihoods.base import Likelihood
from priorlab.posterior.pipeline import Pipeline
from priorlab.priors.base import open_prior
from priorlab.settings.config_files import Layer, read_layer, shipped_configs
from priorlab.settings.resolve import resolve


def resolved(*layers):
    return resolve([read_layer(layer) if isinstance(layer, str) else Layer(layer) for layer in layers])


@pytest.mark.parametrize("name", shipped_configs())
def test_every_shipped_config_builds_and_opens_with_its_command(name):
    assert "\n#   priorlab " in shipped_configs()[name].read_text()
    if name.startswith("table"):
        study = read_study([name], {})
        rankers = [study.of_likelihood(likelihood)["likelihood"] for likelihood in study.likelihoods]
        assert [build(spec, Likelihood) for spec in (*rankers, *study.rerankers.values())]
        priors = resolved(stacked(next(iter(study.systems.values())))).priors
    else:
        config = resolved(name)
        assert Pipeline.build(config.likelihood, config.stages).fusions
        priors = config.priors
    assert all(open_prior(spec).spec().keys() >= spec.keys() for spec in priors.values())


@pytest.mark.parametrize(
    ("layers", "order"),
    [
        (["rerank", "rag", {"stages": {"retrieve": {"depth": 5}}}], "retrieve fuse rerank fuse-again calibrate budget"),
        ([{"stages": {"prune": None, "retrieve": None}}], "prune retrieve fuse"),
        (["rag", {"stages": {"diversify": None, "budget": None}}], "retrieve fuse calibrate diversify budget"),
        ([{"stages": {"rerank": None, "late": "fuse"}}], "retrieve rerank late"),
        ([{"stages": {"fuse": False}}], "retrieve"),
    ],
)
def test_stages_stack_in_order(layers, order):
    assert list(resolved(*layers).stages) == order.split()


def test_a_spec_merges_unless_its_type_changes():
    assert resolved("personal", {"likelihood": {"b": 1}}).likelihood == {
        "type": "bm25",
        "k1": "0.9",
        "b": 1,
        "match_all": True,
    }
    assert resolved("personal", {"likelihood": "dense"}).likelihood == {"type": "dense"}


def test_yaml_keeps_the_spelling_of_text(tmp_path):
    (tmp_path / "c.yaml").write_text(
        "train_split: 007\nwhere: {country: NO}\ntraining: {learning_rate: 1e-4, joint: no}\n"
    )
    config = resolved(str(tmp_path / "c.yaml"))
    assert (config.train_split, config.where) == ("007", {"country": ["NO"]})
    assert (config.training.learning_rate, config.training.joint) == (1e-4, False)


def test_the_recipe_can_be_extended_and_trimmed(train, small):
    mine = {"site": {"type": "field", "column": "source", "kind": "category"}}
    assert list(train(small, priors=mine).priors) == ["site"]
    assert list(train(small, recipe=True, priors=mine | {"offset": False}).priors) == [
        "freshness",
        "trust",
        "length",
        "site",
    ]
