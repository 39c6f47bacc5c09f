"""The names by which configs and saved runs know the built-in components, by seam. A name never changes."""

BUILT_IN = {
    "likelihood": {
        "bm25": "priorlab.likelihoods.bm25:BM25",
        "cross_encoder": "priorlab.likelihoods.cross_encoder:CrossEncoder",
        "dense": "priorlab.likelihoods.dense:Dense",
        "hybrid": "priorlab.likelihoods.hybrid:Hybrid",
        "judged": "priorlab.likelihoods.judged:Judged",
        "listwise": "priorlab.likelihoods.listwise:Listwise",
        "opensearch": "priorlab.likelihoods.opensearch:OpenSearch",
        "run_file": "priorlab.likelihoods.run_file:RunFile",
        "splade": "priorlab.likelihoods.splade:Splade",
    },
    "prior": {
        "affinity": "priorlab.priors.affinity:Affinity",
        "embedding": "priorlab.priors.embedding:Embedding",
        "field": "priorlab.priors.field:Field",
        "freshness": "priorlab.priors.freshness:Freshness",
        "group": "priorlab.priors.group:Group",
        "length": "priorlab.priors.length:Length",
        "offset": "priorlab.priors.offset:Offset",
        "qualt5": "priorlab.priors.qualt5:QualT5",
        "stored": "priorlab.priors.stored:Stored",
        "student": "priorlab.priors.student:Student",
        "trust": "priorlab.priors.trust:Trust",
    },
    "labels": {
        "judgments": "priorlab.labels.judgments:JudgmentLabels",
        "teacher": "priorlab.labels.teacher:TeacherLabels",
    },
    "stage": {
        "budget": "priorlab.posterior.budget:Budget",
        "calibrate": "priorlab.posterior.calibrate:Calibrate",
        "cutoff": "priorlab.posterior.cutoff:Cutoff",
        "diversify": "priorlab.posterior.diversify:Diversify",
        "exposure": "priorlab.posterior.exposure:Exposure",
        "fuse": "priorlab.posterior.fuse:Fuse",
        "prune": "priorlab.posterior.prune:Prune",
        "rerank": "priorlab.posterior.rerank:Rerank",
        "retrieve": "priorlab.posterior.retrieve:Retrieve",
        "truncate": "priorlab.posterior.truncate:Truncate",
    },
    "exporter": {
        "opensearch": "priorlab.exporters.opensearch:OpenSearchExporter",
        "parquet": "priorlab.exporters.parquet:ParquetExporter",
        "pyterrier": "priorlab.exporters.pyterrier:PyTerrierExporter",
    },
}
