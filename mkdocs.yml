# `mkdocs build` writes the manual to build/site. It loads nothing from the network, and opens from a file:// URL.
# Search needs `mkdocs serve`, because the `offline` plugin would load a script from a CDN.
site_name: mixture-sweeps
site_description: Monte Carlo sweeps of adaptive filters and their mixtures
site_dir: build/site
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/mkdocs_hooks.py]
watch: [README.md, CHANGELOG.md, mixture, sweeps]

# A broken link or anchor, or a page that is missing from `nav`, fails the build.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The default fonts are loaded from Google.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
extra_css: [site.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          # The source is parsed, not imported. The lazily loaded names of `sweeps` come from its __init__.pyi.
          paths: [.]
          options:
            allow_inspection: false
            docstring_section_style: list
            docstring_style: google
            extensions: [docs/griffe_extension.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Glossary: glossary.md
  - Define a study:
      - study.md
      - rules.md
      - files.md
  - Run it:
      - commands.md
      - recordings.md
      - running.md
      - gpu.md
      - deploy.md
  - Read the results:
      - exploring.md
      - cube.md
      - output.md
  - Background:
      - theory.md
      - paper.md
      - speed.md
  - Python reference:
      - reference/sweeps.md
      - reference/rules.md
  - Development:
      - inside.md
      - changelog.md
