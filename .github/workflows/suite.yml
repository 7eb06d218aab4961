name: Suite

on:
  workflow_call:
    inputs:
      runner:
        description: Labels of the machines that build and test, as a JSON list
        type: string
        default: '["ubuntu-latest"]'
      python-version:
        type: string
        default: "3.11"
      distributed-shards:
        type: number
        default: 2
      regular-shards:
        type: number
        default: 5
      test-files:
        description: Files to run, between commas, in place of the shards
        type: string
      repo:
        description: Where the tests come from, if not from PyTorch's repository
        type: string
      ref:
        description: Their tag, branch or commit, if not the installed torch's tag
        type: string
      patches:
        description: A folder of patches for the tests
        type: string
      torch-patches:
        description: A folder of patches for a copy of the installed torch
        type: string
      case-paths-config:
        description: The file with the whitelist and the blacklist
        type: string
      packages:
        description: What else to install, between spaces, such as the vendor's torch_npu
        type: string
        default: hypothesis scipy
      device-flags:
        description: Flags that choose the device, such as `--emulator never` on machines with cards
        type: string
      run-flags:
        description: More flags for `foothill suite run`, such as `--expected-failures FILE`
        type: string

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ${{ fromJSON(inputs.runner) }}
    timeout-minutes: 60
    env:
      CCACHE_DIR: ${{ github.workspace }}/.ccache
      CMAKE_CXX_COMPILER_LAUNCHER: ccache
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ inputs.python-version }}
      - uses: actions/cache@v4
        with:
          path: .ccache
          key: ccache-${{ runner.arch }}-${{ inputs.python-version }}-${{ github.sha }}
          restore-keys: ccache-${{ runner.arch }}-${{ inputs.python-version }}-
      - name: Build the wheel
        # Without isolation, so that the paths of torch's headers stay the same for ccache.
        run: |
          command -v ccache || { sudo apt-get update && sudo apt-get install -y ccache; }
          python -m pip install 'pip>=25.1'
          python -m pip install --group build
          python -m pip wheel --no-build-isolation --no-deps -C build-dir=build/wheel -w dist .
          ccache --show-stats
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: dist/*.whl
          if-no-files-found: error

  prepare:
    needs: build
    runs-on: ${{ fromJSON(inputs.runner) }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/set-up
        with:
          python-version: ${{ inputs.python-version }}
          tests: "false"
      - name: Get the tests
        env:
          REPO: ${{ inputs.repo }}
          REF: ${{ inputs.ref }}
          PATCHES: ${{ inputs.patches }}
        run: |
          foothill suite prepare --repo="$REPO" --ref="$REF" --patches="$PATCHES" --output-dir checkout
          tar --exclude=.git -czf checkout.tar.gz checkout
      - uses: actions/upload-artifact@v4
        with:
          name: checkout
          path: checkout.tar.gz

  collect:
    needs: prepare
    if: ${{ !inputs.test-files }}
    runs-on: ${{ fromJSON(inputs.runner) }}
    timeout-minutes: 180
    outputs:
      distributed: ${{ steps.collect.outputs.distributed_shards }}
      regular: ${{ steps.collect.outputs.regular_shards }}
      shards: ${{ steps.collect.outputs.shards }}
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/set-up
        with:
          python-version: ${{ inputs.python-version }}
          packages: ${{ inputs.packages }}
          torch-patches: ${{ inputs.torch-patches }}
      - name: Collect the cases
        id: collect
        env:
          CONFIG: ${{ inputs.case-paths-config }}
          DEVICE_FLAGS: ${{ inputs.device-flags }}
          DISTRIBUTED: ${{ inputs.distributed-shards }}
          REGULAR: ${{ inputs.regular-shards }}
        # A file that does not import fails its shard, and so the report.
        run: |
          read -ra flags <<< "$DEVICE_FLAGS"
          foothill suite collect --test-dir pytorch-src/test --output-dir cases \
            --case-paths-config="$CONFIG" --distributed-shards="$DISTRIBUTED" \
            --regular-shards="$REGULAR" --exit-zero "${flags[@]}"
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: cases
          path: cases

  distributed:
    needs: collect
    if: ${{ needs.collect.outputs.distributed != '[]' }}
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.collect.outputs.distributed) }}
    uses: ./.github/workflows/suite-shard.yml
    with:
      cases: distributed_cases_shard_${{ matrix.shard }}
      inputs: ${{ toJSON(inputs) }}

  regular:
    needs: collect
    if: ${{ needs.collect.outputs.regular != '[]' }}
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.collect.outputs.regular) }}
    uses: ./.github/workflows/suite-shard.yml
    with:
      cases: regular_cases_shard_${{ matrix.shard }}
      inputs: ${{ toJSON(inputs) }}

  named-files:
    needs: prepare
    if: ${{ inputs.test-files }}
    uses: ./.github/workflows/suite-shard.yml
    with:
      inputs: ${{ toJSON(inputs) }}

  report:
    needs: [collect, distributed, regular, named-files]
    if: ${{ always() }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      # From the sources, with no torch and no wheel, so that a failed build is reported too.
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ inputs.python-version }}
      - run: python -m pip install Jinja2 PyYAML
      - uses: actions/download-artifact@v5
        if: ${{ needs.collect.result == 'success' }}
        with:
          name: cases
          path: cases
      - uses: actions/download-artifact@v5
        with:
          pattern: results-*
          path: archives
          merge-multiple: true
      - name: Write the report
        env:
          PYTHONPATH: src
          RUNNER: ${{ join(fromJSON(inputs.runner), ', ') }}
          SHARDS: ${{ needs.collect.outputs.shards }}
        run: |
          shopt -s nullglob
          mkdir -p results
          for archive in archives/*.tar.gz; do
            tar -xzf "$archive" -C results || echo "$archive is broken"
          done
          flags=()
          if [[ -d cases ]]; then
            flags=(--cases-summary cases/cases_collection_summary.json --cases-by-file-dir cases)
          fi
          python -m foothill suite report --reports-root results --runner="$RUNNER" \
            --shard-matrix-json="$SHARDS" --output-json report/npu-full-test-summary.json "${flags[@]}"
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: report
          path: report
