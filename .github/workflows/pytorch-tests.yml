name: PyTorch's tests

on:
  schedule:
    - cron: "0 11 * * *"
  workflow_dispatch:
    inputs:
      test-files:
        description: Files to run, between commas. Without any, every shard runs.
        type: string
      runner:
        description: Labels of the machines that test, as a JSON list
        type: string
        default: '["ubuntu-latest"]'
      python-version:
        description: Python's version
        type: string
        default: "3.11"
      distributed-shards:
        description: Shards for the distributed tests
        type: string
        default: "2"
      regular-shards:
        description: Shards for the other tests
        type: string
        default: "5"
      ref:
        description: PyTorch's tag, branch or commit. Without one, the installed torch's tag.
        type: string

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}-${{ inputs.test-files }}

jobs:
  suite:
    uses: ./.github/workflows/suite.yml
    # A scheduled run has no inputs, not even their defaults.
    with:
      test-files: ${{ inputs.test-files }}
      runner: ${{ inputs.runner || '["ubuntu-latest"]' }}
      python-version: ${{ inputs.python-version || '3.11' }}
      distributed-shards: ${{ fromJSON(inputs.distributed-shards || '2') }}
      regular-shards: ${{ fromJSON(inputs.regular-shards || '5') }}
      ref: ${{ inputs.ref }}
