name: Set up the suite
description: Installs the wheel of this run, and unpacks its tests into pytorch-src.

inputs:
  python-version:
    description: Python's version
    required: true
  packages:
    description: What else to install, between spaces
    default: ""
  tests:
    description: Whether the tests have been prepared yet
    default: "true"
  torch-patches:
    description: A folder of patches for a copy of the installed torch
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
    - uses: actions/download-artifact@v5
      with:
        name: wheel
        path: dist
    - name: Install
      shell: bash
      env:
        PACKAGES: ${{ inputs.packages }}
      # A self-hosted machine may have this version already, from another commit.
      run: |
        wheels=(dist/foothill-*.whl)
        read -ra packages <<< "$PACKAGES"
        python -m pip install "${wheels[0]}[suite]" "${packages[@]}"
        python -m pip install --force-reinstall --no-deps "${wheels[0]}"
    - uses: actions/download-artifact@v5
      if: ${{ inputs.tests == 'true' }}
      with:
        name: checkout
    - name: Unpack the tests
      if: ${{ inputs.tests == 'true' }}
      shell: bash
      env:
        TORCH_PATCHES: ${{ inputs.torch-patches }}
      run: |
        tar -xzf checkout.tar.gz
        foothill suite prepare --repo checkout --torch-patches="$TORCH_PATCHES" --output-dir pytorch-src
