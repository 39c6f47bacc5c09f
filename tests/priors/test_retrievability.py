import numpy as np
from sentence_transformers import SentenceTransformer

import priorlab
from tests.support import MINILM, TEXTS, of_texts


def test_it_corrects_for_hubs_with_no_labels(train, cli):
    """Each text is shorter than a span, so the pseudo-queries are the documents themselves."""
    texts = TEXTS[:3] + TEXTS[4:5]
    settings = {"retrievability": {"spans": 40, "span_words": 50, "neighbours": 5}}
    run = train(of_texts(texts), config="retrievability", priors=settings)
    prior = run.priors["retrievability"]
    sources = [list(run.collection.corpus.keys).index(key) for key in prior.sources.tolist()]

    model = SentenceTransformer(MINILM)
    vectors = model.encode(texts)
    similarities = vectors @ vectors[sources].T
    hubness = [np.sort(similarities[row, np.array(sources) != row])[-5:].mean() for row in range(len(texts))]
    expected = vectors @ model.encode("a European city") - 0.25 * np.array(hubness)
    np.testing.assert_allclose(run.search("a European city").sort("doc")["score"], expected, atol=0.01)

    status, output, _ = cli("audit", run.folder)
    assert status == 0 and "Hubs" in output and "measures no gain" in output
    assert "no gain was measured" in priorlab.write_report(run).read_text()
