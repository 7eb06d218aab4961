name: Install Foothill
description: Installs Foothill for the job's Python and torch, and caches the build.

inputs:
  extras:
    description: Foothill's extras, between commas, such as `suite`
    default: ""

runs:
  using: composite
  steps:
    - name: Name the build
      id: build
      shell: bash
      # The key covers all that a wheel depends on: the sources, the system, Python and torch.
      # version.py has torch's commit too, which tells pip's build from conda's.
      run: |
        cd "$GITHUB_ACTION_PATH/../../.."
        describe_python() {
          python - <<'PYTHON'
        import importlib.util, pathlib, sysconfig
        print(sysconfig.get_config_var("SOABI"))
        if torch := importlib.util.find_spec("torch"):
            print(pathlib.Path(torch.origin).with_name("version.py").read_text())
        PYTHON
        }
        describe_sources() {
          find CMakeLists.txt cmake csrc pyproject.toml src tools -type f -not -name '*.pyc' -print0 |
            LC_ALL=C sort -z | xargs -0 sha256sum
        }
        key=$({ describe_python && describe_sources && cat /etc/os-release; } | sha256sum | cut -c1-32)
        {
          echo "key=foothill-$key"
          echo "source=$PWD"
          echo "wheels=$RUNNER_TEMP/foothill-$key"
        } >> "$GITHUB_OUTPUT"
    - uses: actions/cache/restore@v4
      id: cache
      with:
        path: ${{ steps.build.outputs.wheels }}
        key: ${{ steps.build.outputs.key }}
    - name: Build
      if: ${{ steps.cache.outputs.cache-hit != 'true' }}
      shell: bash
      env:
        SOURCE: ${{ steps.build.outputs.source }}
        WHEELS: ${{ steps.build.outputs.wheels }}
      run: python -m pip wheel --no-deps --wheel-dir "$WHEELS" "$SOURCE"
    # Saved now, since actions/cache saves nothing when the job's tests fail.
    - uses: actions/cache/save@v4
      if: ${{ steps.cache.outputs.cache-hit != 'true' }}
      with:
        path: ${{ steps.build.outputs.wheels }}
        key: ${{ steps.build.outputs.key }}
    - name: Install
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
        WHEELS: ${{ steps.build.outputs.wheels }}
      # The first line replaces what a self-hosted machine has from another commit or torch.
      run: |
        wheels=("$WHEELS"/foothill-*.whl)
        python -m pip install --force-reinstall --no-deps "${wheels[0]}"
        python -m pip install "${wheels[0]}${EXTRAS:+[$EXTRAS]}"
