# `make docs` builds the site. It loads nothing from other hosts: no web fonts, and no analytics.
site_name: Foothill
site_description: A PyTorch backend for Ascend NPUs that runs on an emulated card
site_dir: build/site
strict: true
hooks: [tools/site_hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }

extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search:
      # Dots split words too, so that `npu_rms_norm` finds `torch_npu.npu_rms_norm`.
      separator: '[\s\-.,:=()\[\]"`/，。、；：（）]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false
            heading_level: 3
            members_order: alphabetical
            show_bases: false
            show_root_toc_entry: false
            show_source: false

nav:
  - Home: index.md
  - 中文: zh.md
  - Getting started: getting-started.md
  - Guides:
      - Test a library: ci.md
      - Port a script: porting.md
      - Size a job: sizing.md
      - Run vLLM: vllm.md
      - Run PyTorch's tests: pytorch-tests.md
      - Save memory: saving-memory.md
  - Reference:
      - Options: configuration.md
      - Findings: findings.md
      - The report: report.md
      - The dry run: dry-run.md
      - Chips: emulation.md
      - PyTorch versions: versions.md
      - Python API: api.md
      - Training libraries: training.md
      - Coverage: coverage.md
      - Checkpointing: checkpointing.md
      - The suite: suite.md
      - Benchmarks: benchmarks.md
      - Glossary: glossary.md
      - Upgrading: upgrading.md
  - The emulated card:
      - The device: device.md
      - Streams: streams.md
      - Memory: memory.md
      - Graph mode: graph-mode.md
      - Many cards: distributed.md
      - Fused ops: fused-ops.md
      - Inference ops: inference-ops.md
      - Triton kernels: triton.md
      - Data loading: data-loading.md
      - Profiling: profiling.md
  - Development:
      - Architecture: architecture.md
      - Extending: extending.md
      - Real cards: cann.md
      - Contributing: contributing.md

not_in_nav: |
  /examples/
  /licence.md
