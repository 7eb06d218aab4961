name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        torch: ["2.7.1", "2.8.0", "2.9.1", "2.10.0", "2.11.0", "2.12.1", "2.13.0", "2.14.1"]
        python: [cp310, cp311, cp312, cp313]
        arch: [x86_64, aarch64]
    runs-on: ${{ matrix.arch == 'aarch64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Build and try the wheel
        # pyproject.toml has cibuildwheel's settings.
        env:
          TORCH: ${{ matrix.torch }}
          TARGET: ${{ matrix.python }}-manylinux_${{ matrix.arch }}
        run: |
          python -m pip install 'cibuildwheel~=4.4'
          python -m cibuildwheel --only "$TARGET" --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-torch${{ matrix.torch }}-${{ matrix.python }}-${{ matrix.arch }}
          path: dist/*.whl
          if-no-files-found: error
