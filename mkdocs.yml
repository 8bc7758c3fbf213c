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

nav:
  - Home: index.md
  - Start here:
      - Tutorial: tutorial.md
      - Glossary: reference/glossary.md
  - Recipes:
      - EPIC-Kitchens: how-to/epic.md
      - Fine-tuning a 3D network: how-to/fine-tuning.md
      - Long videos: how-to/long-videos.md
      - Segmentation and boxes: how-to/segmentation-and-boxes.md
      - Buckets and shards: how-to/buckets-and-shards.md
      - Features: how-to/features.md
      - Your own Dataset: how-to/own-dataset.md
      - Augmenting: how-to/augmenting.md
      - Recurrent models: how-to/recurrent.md
      - Many GPUs and resuming: how-to/training.md
      - Making it faster: how-to/speed.md
      - Coming from another loader: how-to/migrating.md
  - "Reference: data":
      - Datasets: reference/datasets.md
      - Buckets and URLs: reference/remote.md
      - Archives: reference/archives.md
      - Folders of frames: reference/frames.md
      - The proxy cache: reference/cache.md
      - Indexes: reference/indexes.md
      - Files and failures: reference/files.md
      - Damage: reference/damage.md
      - Storage that fails or stalls: reference/storage.md
      - Stored formats: reference/formats.md
  - "Reference: loading":
      - Loading: reference/loading.md
      - Batching and memory: reference/batching.md
      - Views: reference/views.md
      - Chunks: reference/chunks.md
      - Arrays: reference/arrays.md
      - The standard recipes: reference/recipes.md
      - Backends: reference/backends.md
      - The GPU and Docker: reference/gpu.md
  - "Reference: model, commands and API":
      - The model: reference/model.md
      - Commands: reference/commands.md
      - The API: api.md
      - gpuload: reference/python.md
      - gpuload.nn: reference/nn.md
  - Figures:
      - Benchmarks: reference/benchmarks.md
      - Figures for storage: reference/figures-storage.md
      - Figures for loading: reference/figures-loading.md
      - Figures for the model: reference/figures-model.md
  - For contributors:
      - Architecture: reference/architecture.md
