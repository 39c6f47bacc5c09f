site_name: priorlab
strict: true
theme:
  name: readthedocs
  highlightjs: false # which would be fetched from another host
nav:
  - index.md
  - tutorial.md
  - engine.md
  - rag.md
  - data.md
  - rankers-and-priors.md
  - training.md
  - evaluation.md
  - serving.md
  - method.md
  - results.md
  - reference.md
  - architecture.md
validation:
  anchors: warn
