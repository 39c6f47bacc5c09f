import json

import ir_measures
import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import priorlab
from priorlab import PriorlabError
from priorlab.metrics.measures import Measure

TREC_EVAL = [
    "nDCG@10",
    "nDCG",
    "AP",
    "AP@5",
    "AP(rel=2)",
    "RR",
    "RR(rel=2)",
    "P@5",
    "P(rel=2)@3",
    "R@5",
    "R(rel=2)@100",
]


def ours(qrels, lines, metrics):
    judged = pl.DataFrame(qrels, ["qid", "doc", "grade"], orient="row")
    scored = pl.DataFrame(lines, ["qid", "doc", "score"], orient="row")
    return priorlab.compare(judged, {"run": scored}, metrics)


def assert_equal_to_oracle(comparison, qrels, lines, metrics):
    (values,) = comparison.values.values()
    assert sorted(comparison.query_ids) == sorted({qrel.query_id for qrel in qrels})
    for name in metrics:
        oracle = {m.query_id: m.value for m in ir_measures.iter_calc([ir_measures.parse_measure(name)], qrels, lines)}
        expected = [oracle.get(query, 0) for query in comparison.query_ids]
        np.testing.assert_allclose(values[name], expected, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("qrels", "lines", "metric", "expected"),
    [
        ([("q", "d10", 1)], [("q", "d10", 1.0), ("q", "d9", 1.0)], "nDCG@10", 0.6309),
        ([("q", "a", 1), ("q", "b", 3)], [("q", "a", 2.0), ("q", "b", 1.0)], "nDCG@10", 0.7967),
        ([("q", "a", 1), ("q", "b", 1)], [("q", "a", 1.0)], "nDCG@10", 0.6131),
        ([("q", "a", 1), ("q", "b", 1)], [("q", "a", 1.0)], "AP", 0.5),
        ([("q", "a", -1), ("q", "b", 1)], [("q", "a", 2.0), ("q", "b", 1.0)], "nDCG@10", 0.6309),
        ([("q", "a", -1)], [("q", "a", 2.0)], "Judged@10", 1),
        ([("q", "a", 1), ("missing", "a", 1)], [("q", "a", 1.0)], "nDCG@10", 0.5),
        ([("q", "a", 1)], [("q", "a", 1.0), ("unjudged", "a", 1.0)], "nDCG@10", 1),
        ([("q", "a", 1), ("zeros", "a", 0)], [("q", "a", 1.0), ("zeros", "a", 1.0)], "nDCG@10", 0.5),
        ([("q", "a", 1), ("q", "b", 2)], [("q", "a", 2.0), ("q", "b", 1.0)], "RR(rel=2)", 0.5),
        ([("q", "a", 1)], [("q", "a", -5.0), ("q", "b", -6.0)], "AP", 1),
        ([("q", "a", 1)], [("q", "a", 1 + 1e-12), ("q", "b", 1.0)], "RR", 1),
        ([("q", "é", 1)], [("q", "é", 1.0), ("q", "z", 1.0), ("q", "Z", 1.0)], "RR", 1),
    ],
)
def test_trec_evals_answers(qrels, lines, metric, expected):
    assert ours(qrels, lines, [metric]).means["run"][metric] == pytest.approx(expected, abs=5e-5)


def test_unjudged_queries_are_counted(caplog):
    ours([("q", "a", 1)], [("q", "a", 1.0), ("other", "a", 1.0)], ["AP"])
    assert "1 queries have no judgments" in caplog.text


def test_the_rank_column_is_ignored_and_a_repeat_refused(tmp_path, cli):
    qrels, run_file = tmp_path / "qrels", tmp_path / "run"
    qrels.write_text("q 0 a 1\n")
    run_file.write_text("q Q0 b 1 1.0 t\nq Q0 a 2 2.0 t\n")
    assert json.loads(cli("compare", "--qrels", qrels, run_file, "--json")[1])[str(run_file)]["nDCG@10"] == 1
    run_file.write_text("q Q0 a 1 1.0 t\nq Q0 a 2 2.0 t\n")
    status, _, errors = cli("compare", "--qrels", qrels, run_file)
    assert status == 2 and f"{run_file}, line 2" in errors


pairs = st.tuples(st.sampled_from("pqr"), st.integers(0, 14).map("d{}".format))


@given(st.dictionaries(pairs, st.integers(0, 3), min_size=1), st.dictionaries(pairs, st.integers(-2, 2)))
def test_generated_cases_with_ties_equal_ir_measures(grades, scores):
    scores = scores | {next(iter(grades)): 0}
    qrels = [ir_measures.Qrel(*pair, grade) for pair, grade in grades.items()]
    lines = [ir_measures.ScoredDoc(*pair, float(score)) for pair, score in scores.items()]
    assert_equal_to_oracle(ours([q[:3] for q in qrels], lines, TREC_EVAL), qrels, lines, TREC_EVAL)
    # ir_measures computes these two outside trec_eval, and breaks ties the other way.
    untied = [line._replace(score=line.score + int(line.doc_id[1:]) / 100) for line in lines]
    metrics = ["Judged@5", "RR@3"]
    assert_equal_to_oracle(ours([q[:3] for q in qrels], untied, metrics), qrels, untied, metrics)


@pytest.mark.parametrize("year", ["dl19", "dl20"])
def test_every_trec_dl_run_file_equals_ir_measures(real_data, year):
    qrels = real_data / "trec-dl/qrels" / f"{year}.qrels"
    judged = list(ir_measures.read_trec_qrels(str(qrels)))
    run_files = sorted((real_data / "trec-dl/runs").iterdir())
    assert run_files
    for run_file in run_files:
        lines = list(ir_measures.read_trec_run(str(run_file)))
        assert_equal_to_oracle(priorlab.compare(qrels, [run_file], TREC_EVAL), judged, lines, TREC_EVAL)


@pytest.mark.parametrize("name", ["nDCG@-1", "nDCG@0", "dcg", "P", "AP(rel=0)", "Bpref", "nDCG@1.5", ""])
def test_a_bad_metric_is_refused(name):
    with pytest.raises(PriorlabError, match="not a metric"):
        Measure.parse(name)


def test_the_torchmetrics_metric_uses_every_judgment_and_trec_evals_ties():
    metric, nan = priorlab.RankingMetric("nDCG@10"), float("nan")
    scores, rows = torch.tensor([[-1.0, 9.0], [0.0, 0.0]]), torch.tensor([[4, -1], [0, 1]])
    metric.update(scores, rows, torch.tensor([[1, nan], [1, nan]]), torch.tensor([[1, 1], [1, nan]]))
    assert metric.compute().item() == pytest.approx((0.6131 + 0.6309) / 2, abs=1e-4)
