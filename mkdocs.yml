# The manual as a site. scripts/docs builds or serves it.
site_name: gsyn
site_dir: build-docs/site
use_directory_urls: false  # so that the pages also open from the folder
hooks: [scripts/docs_hooks.py]
watch: [README.md, CHANGELOG.md]

theme:
  name: material
  font: false  # the site loads nothing from other hosts
  icon: {logo: material/pulse}
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra: {generator: false}
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # GitHub's anchors

validation:
  nav: {omitted_files: warn, not_found: warn, absolute_links: warn}
  links: {not_found: warn, anchors: warn, absolute_links: warn, unrecognized_links: warn}

nav:
  - Start:
      - What gsyn is for: index.md
      - installing.md
      - glossary.md
      - repository/CHANGELOG.md
  - Tutorials:
      - tutorials/pytorch.md
      - tutorials/own-data.md
      - tutorials/circuit.md
      - tutorials/dictionary.md
  - Guides:
      - Models:
          - guides/models.md
          - guides/running.md
          - guides/report.md
          - guides/neurons.md
          - guides/equations.md
          - guides/circuits.md
          - guides/events.md
          - guides/cluster.md
      - Learning:
          - guides/training.md
          - guides/learning.md
          - guides/experiments.md
      - Other tools:
          - guides/pytorch.md
          - guides/python.md
          - guides/nir.md
          - guides/petavision.md
          - guides/embedding.md
          - guides/plugins.md
  - Reference:
      - Models:
          - Types and keys: reference/params.md
          - reference/model-rules.md
          - reference/inputs.md
          - reference/event-files.md
          - reference/neurons.md
          - reference/equations.md
          - reference/training.md
          - reference/learning.md
          - reference/limits.md
      - Running:
          - reference/command-line.md
          - reference/output-files.md
          - reference/report.md
          - reference/planner.md
          - reference/checkpoints.md
          - reference/ranks.md
      - Other tools:
          - reference/python.md
          - reference/pytorch.md
          - reference/nir.md
          - reference/petavision.md
          - reference/petavision-keys.md
          - reference/cpp.md
          - reference/operations.md
  - Performance: performance.md
  - Developing:
      - development.md
      - architecture.md
