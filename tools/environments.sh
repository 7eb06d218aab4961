# shellcheck shell=bash disable=SC2154
# What tools/vllm-env and tools/stacks-env share. They set `env`, a folder, and `torch`, a version.

# Naming torch each time keeps pip from replacing it.
install() { "$env/bin/python" -m pip install --quiet --no-warn-conflicts "torch==$torch" "$@"; }
site_packages() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

create() {
  "${PYTHON:-python3}" -m venv "$env"
  "$env/bin/python" -m pip install --quiet 'pip>=25.1'
  install cmake ninja numpy 'scikit-build-core>=1.2' 'pytest<9.1'
  # With its suffix, such as +cpu, or pip would fetch another build to settle a conflict.
  torch=$("$env/bin/python" -c 'import importlib.metadata as m; print(m.version("torch"))')
}

# Libraries import torchvision even for text. PyPI's build is for CUDA: beside a torch for the CPU,
# its library does not load, and only the registration of that library's ops then fails.
make_torchvision_importable() {
  if ! "$env/bin/python" -c 'import torchvision' 2>/dev/null; then
    : >"$(site_packages "$env")/torchvision/_meta_registrations.py"
  fi
}

# Where pip has left a package uncompiled, each process would spend seconds on it.
compile_packages() { "$env/bin/python" -m compileall -qq "$(site_packages "$env")" || true; }

# Whether `make develop` builds for the same Python and torch as this environment has.
suits_development_build() {
  local ask='import sys, importlib.metadata as m; print(sys.version, m.version("torch"))'
  [[ -e .venv/built && $(.venv/bin/python -c "$ask") == "$("$env/bin/python" -c "$ask")" ]]
}

install_foothill() {
  if suits_development_build; then
    # Links save a second build of the core, and follow each `make develop`.
    ln --symbolic --relative --force --no-dereference \
      --target-directory "$(site_packages "$env")" "$(site_packages .venv)"/*foothill*
    sed "s|$PWD/.venv|$env|" .venv/bin/foothill >"$env/bin/foothill"
    chmod +x "$env/bin/foothill"
  else
    echo "Building Foothill for torch $torch. The first build takes a few minutes."
    PATH=$env/bin:$PATH install --no-build-isolation --no-deps --editable . \
      --config-settings=build-dir="$env/foothill-build"
  fi
}
