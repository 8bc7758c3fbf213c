site_name: gpuload
site_description: A fast, exact loader of variable-length video clips for PyTorch
site_dir: build/site
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false

# With --strict, each of these warnings fails the build.
validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

hooks:
  - .ci/mkdocs/outside_links.py

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      # These anchors are the same as GitHub's.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: { returns_multiple_items: false, returns_named_value: false }
            docstring_section_style: list
            extensions: [.ci/mkdocs/public_names.py]
            filters: ["!^_", "^__(add|enter|exit|getitem|iter|len)__$"]
            inherited_members: true
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
