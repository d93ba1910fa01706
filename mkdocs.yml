site_name: loaderbench
site_description: A fast drop-in PyTorch data loader, a doctor for any loader, and a benchmark
use_directory_urls: false # so that the site also opens from a folder
exclude_docs: |
  *.py
  __pycache__/

nav:
  - index.md
  - loader.md
  - own-classes.md
  - cache.md
  - datasets.md
  - remote.md
  - distributed.md
  - graphs.md
  - diagnosis.md
  - moving-from-ffcv.md
  - benchmark.md
  - noise.md
  - results.md
  - examples.md
  - api.md
  - formats.md
  - architecture.md
  - contributing.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # the system's fonts need no request
  features: [content.code.copy, navigation.footer]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

hooks: [docs/hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [bench]
          options:
            allow_inspection: false # read the source, and never import it
            docstring_options: { ignore_init_summary: true }
            docstring_section_style: list
            # The second leaves out members that are only for the package itself.
            filters: ["!^_", "!^(anchors|image_bytes|info|move_to|read_ahead|tracker|wait_in)$"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
