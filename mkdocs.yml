site_name: pyrlm
site_description: R's MASS::rlm for Python, with proof
theme:
  name: material
  font: false
  features: [content.code.copy]
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions: [pymdownx.superfences, tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            heading_level: 3
            inherited_members: true
            members_order: source
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Home: index.md
  - Using pyrlm:
      - from-r.md
      - choosing-a-method.md
      - reading-data.md
      - formulas.md
      - inference.md
      - tables-and-effects.md
      - s-and-tau.md
      - lmrob.md
      - many-fits.md
      - dask.md
  - Proof:
      - validating.md
      - differences.md
      - parity.md
      - benchmarks.md
  - Examples:
      - example-paper.md
      - example-m-against-mm.md
      - example-kootenay.md
  - Reference:
      - api.md
      - command-line.md
      - verification.md
      - case-format.md
      - limits.md
      - architecture.md
