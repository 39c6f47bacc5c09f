import numpy as np
import polars as pl
import pytest

import priorlab
from priorlab.analysis.exposure import gini
from tests.support import demo_frames, planted, raw_fields


def test_an_ablation_agrees_with_evaluate_and_its_control_gains_nothing(small_run):
    findings, means = priorlab.ablate(small_run, points=6), small_run.evaluate().means
    curve = {
        row["prior strength"]: row["nDCG@10"] for row in findings.tables["curve-all"].rows if "oracle" in row["split"]
    }
    assert (curve[0], curve[1]) == pytest.approx((means["likelihood"]["nDCG@10"], means["posterior"]["nDCG@10"]))
    alone = {row["priors"]: row for row in findings.tables["alone"].rows}
    control = alone["control: shuffled"]  # which the test against harm does not set to 0
    assert control["gain"] != 0 and control["p"] > 0.05 > alone["trust"]["p"] and alone["trust"]["gain"] > 0
    assert findings.tables["left-out"].rows[0]["nDCG@10"] == pytest.approx(curve[1], abs=0.005)
    assert findings.tables["pruning"].rows[0]["test (oracle)"] == pytest.approx(curve[1])
    for row in findings.tables["optima"].rows:
        assert row["oracle"] >= max(row["test there"], curve[1]) - 1e-9


def test_a_gamma_curve_is_the_papers_raw_sum(train):
    frames, lines = planted({"good": 1.0}, queries=200)
    settings = {"data": priorlab.collection_from_frames(**frames), "likelihood": lines, "priors": raw_fields("good")}
    rows = priorlab.ablate(train(**settings), gamma=True, span=(0, 3), points=2).tables["curve-good-by-gamma"].rows
    raw = train(**settings, stages={"fuse": {"gamma": 3}}).evaluate().means["posterior"]["nDCG@10"]
    assert (rows[-1]["γ"], rows[-1]["nDCG@10"]) == pytest.approx((3, raw))


def of_priors(findings):
    """Without the verdict's caveats about the data."""
    caveats = ("repeat one seen in fitting", "was recorded before")
    return [warning for warning in findings.warnings if not any(caveat in warning for caveat in caveats)]


def test_a_sound_run_raises_no_warning(small_run, small):
    findings = priorlab.audit(small_run, against=small)
    assert of_priors(findings) == []
    profiles = {row["prior"]: row for row in findings.tables["profiles"].rows}
    assert profiles["trust"]["AUC"] > 0.6 and profiles["length"]["coverage"] == 1
    assert {"overlap", "errors", "groups", "queries", "seen", "exposure", "gini", "drift"} <= findings.tables.keys()


def test_a_prior_that_is_only_length_is_caught(train):
    frames = demo_frames()
    frames["corpus"] = frames["corpus"].with_columns(quality=pl.col("text").str.len_chars())
    run = train(priorlab.collection_from_frames(**frames), priors=raw_fields("quality"))
    assert "quality is little more than length" in of_priors(priorlab.audit(run))[0]


def test_a_prior_that_repeats_the_likelihood_is_caught(train):
    frames, lines = planted({"good": 1.0}, queries=200)
    knowing = lines.join(frames["corpus"], left_on="doc", right_on="id").select(
        "qid", "doc", score=pl.col("score") + pl.col("good")
    )
    collection = priorlab.collection_from_frames(**frames)
    warnings = [
        of_priors(priorlab.audit(train(collection, likelihood=own, priors=raw_fields("good"))))
        for own in (lines, knowing)
    ]
    assert warnings[0] == [] and "good repeats what the likelihood knows" in warnings[1][0]


def test_a_drifted_corpus_is_caught(small_run):
    frames = demo_frames()
    frames["corpus"] = frames["corpus"].with_columns(pl.col("text") + " and then some more words")
    (warning,) = of_priors(priorlab.audit(small_run, against=priorlab.collection_from_frames(**frames)))
    assert warning.startswith("length has drifted")


def test_gini_is_half_the_relative_mean_difference():
    counts = np.random.default_rng(0).poisson(2, 50)
    assert gini(counts) == pytest.approx(np.abs(counts[:, None] - counts).mean() / (2 * counts.mean()))
