import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from priorlab.likelihoods.base import Boost
from priorlab.likelihoods.vector_index import VectorIndex, oldest_first, write_vectors
from tests.support import brute_force, listed


def index_of(folder, vectors, dates):
    write_vectors(folder, [vectors[oldest_first(dates)]])
    return VectorIndex(folder, dates)


@given(st.integers(0, 10**6), st.integers(1, 200), st.integers(1, 30))
def test_top_k_equals_brute_force_with_ties_and_negative_priors(tmp_path_factory, seed, count, depth):
    random = np.random.default_rng(seed)
    vectors, queries = random.integers(-1, 2, (count, 3)), random.integers(-1, 2, (4, 3)).astype("f4")
    dates, times = random.integers(10, size=count) * 1.0, np.array([0, 5, np.inf, np.inf])
    boost = np.where(random.random(count) < 0.2, -np.inf, random.integers(-3, 1, count) - 1e6)
    index = index_of(tmp_path_factory.mktemp("vectors"), vectors, dates)
    for own in (Boost(boost), None):
        totals = np.where(dates < times[:, None], queries @ vectors.T + (boost if own else 0), -np.inf)
        assert listed(index.search(queries, times, depth, own)) == brute_force(totals, depth)


def test_an_approximate_index_never_reads_padding_as_a_document(tmp_path):
    random = np.random.default_rng(0)
    vectors, dates, boost = random.normal(size=(2000, 8)), np.arange(2000.0), np.zeros(2000)
    index, queries, times = index_of(tmp_path, vectors, dates), vectors[:3].astype("f4"), np.full(3, 1500.0)
    index.write_approximate(tmp_path / "index", "IVF32,Flat")
    index.open_approximate(tmp_path / "index", "nprobe=1")
    found = listed(index.search(queries, times, 500, None))
    assert len(found) == len(queries)
    assert all(0 < len(rows) == len(set(rows)) < 500 and max(rows) < 1500 for rows in found)
    boost[77] = 100
    assert listed(index.search(queries, times, 1, Boost(boost))) == [[77]] * 3
    index.open_approximate(tmp_path / "index", "nprobe=32")
    assert listed(index.search(queries, times, 10, None)) == brute_force(queries @ vectors[:1500].T, 10)
