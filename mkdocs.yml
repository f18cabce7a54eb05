site_name: sblkit
site_description: Sparse Bayesian learning, with error bars and nothing to tune

nav:
  - Quick start: index.md
  - Choosing a prior and solver: priors.md
  - The model and EM: theory.md
  - Examples: examples.md
  - Applications:
      - Regression: regression.md
      - Classification: classification.md
      - Direction finding: doa.md
      - Line spectra: spectral.md
      - Blocks and time courses: correlation.md
      - MEG and EEG: meeg.md
  - Scaling up:
      - Large problems: large-problems.md
      - Many problems: many-problems.md
  - Reference:
      - The command: command.md
      - Files: files.md
      - Plots: plots.md
      - API: api.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md

exclude_docs: figures/

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      base_path: !relative $config_dir
      check_paths: true
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options:
              # The parser misreads numpydoc's shared entries, such as "mean, std : ndarray".
              warnings: false
            docstring_section_style: list
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
