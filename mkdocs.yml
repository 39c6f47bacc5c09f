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
  - method.md
  - glossary.md
  - data.md
  - clicks.md
  - likelihoods.md
  - priors.md
  - training.md
  - ms-marco.md
  - lightning.md
  - extending.md
  - evaluation.md
  - experiments.md
  - decisions.md
  - deployment.md
  - recipes.md
  - refresh.md
  - results.md
  - alternatives.md
  - api.md
  - reference.md
  - architecture.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warnings: false}
            docstring_section_style: list
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
