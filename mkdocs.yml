site_name: plmetrics
site_description: Evaluate and monitor predictive models inside Polars query plans
strict: true
exclude_docs: |
  *.py
  __pycache__/

# This adds the README, the changelog and the API reference, and makes the menu from the README's index.
hooks: [docs/site_pages.py]
watch: [README.md, CHANGELOG.md, plmetrics]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false # It would load from another host. Pygments colours the code during the build.
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/site_signatures.py]
            docstring_style: numpy
            docstring_section_style: list
            # A docstring describes only the parameters that need it, and takes their types from the signature.
            docstring_options: { warn_missing_types: false }
            heading_level: 3
            inherited_members: true
            filters: ["!^_"]
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            merge_init_into_class: true
