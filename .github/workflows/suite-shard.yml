name: Suite shard

on:
  workflow_call:
    inputs:
      cases:
        description: The shard's list, without `.json`. Without one, the named files run.
        type: string
      inputs:
        description: The inputs of suite.yml, as JSON
        type: string
        required: true

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ${{ fromJSON(fromJSON(inputs.inputs).runner) }}
    env:
      CASES: ${{ inputs.cases }}
      NAME: ${{ inputs.cases || 'named_files' }}
      DEVICE_FLAGS: ${{ fromJSON(inputs.inputs).device-flags }}
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/set-up
        with:
          python-version: ${{ fromJSON(inputs.inputs).python-version }}
          packages: ${{ fromJSON(inputs.inputs).packages }}
          torch-patches: ${{ fromJSON(inputs.inputs).torch-patches }}
      - name: Check the device
        run: |
          mkdir -p error-logs
          read -ra flags <<< "$DEVICE_FLAGS"
          foothill suite device "${flags[@]}" 2>&1 | tee error-logs/device.log
      - uses: actions/download-artifact@v5
        if: ${{ inputs.cases }}
        with:
          name: cases
          path: cases
      - name: Run the cases
        # Short of the job's six hours, so that what has run by then is still uploaded.
        timeout-minutes: 330
        env:
          RUN_FLAGS: ${{ fromJSON(inputs.inputs).run-flags }}
          TEST_FILES: ${{ fromJSON(inputs.inputs).test-files }}
        run: |
          read -ra flags <<< "$DEVICE_FLAGS $RUN_FLAGS"
          foothill suite run --test-dir pytorch-src/test --cases-json="cases/$CASES.json" \
            --test-files="$TEST_FILES" --report-dir="$NAME" "${flags[@]}"
      - name: Pack the results and the error logs
        if: ${{ always() }}
        run: |
          mkdir -p "$NAME/cases_logs" error-logs
          tar -czf "$NAME.tar.gz" "$NAME"
          { grep -rlZE '^Status: (failed|error|timeout)$' "$NAME/cases_logs" || true; } |
            xargs -0 -r cp -t error-logs
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: results-${{ env.NAME }}
          path: ${{ env.NAME }}.tar.gz
          overwrite: true
      - uses: actions/upload-artifact@v4
        if: ${{ failure() }}
        with:
          name: error-logs-${{ env.NAME }}
          # The second is where CANN writes, on a machine with cards.
          path: |
            error-logs
            ~/ascend/log
          overwrite: true
