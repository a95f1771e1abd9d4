# Sourced from the root of the repository. No function touches the network when it has nothing to install.

# The Debian packages whose code becomes part of tpcheck.
mapfile -t libraries < <(sed --quiet 's/^tpcheck_needs(\([^ ]*\) .*/\1/p' cmake/dependencies.cmake)

python_tag() { python3 -c 'import sys; print(sys.implementation.cache_tag)'; }

# debian_packages PACKAGE...
debian_packages() {
  local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get)
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  "${apt[@]}" update
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
}

# wheels NAME REQUIREMENT...: installs into .tools/NAME, which appears only when it is complete.
wheels() {
  local folder=.tools/$1
  shift
  [[ ! -d $folder ]] || return 0
  debian_packages ca-certificates python3-pip
  rm -rf "$folder.partial"
  python3 -m pip install --only-binary=:all: --progress-bar off --target "$folder.partial" "$@"
  mv "$folder.partial" "$folder"
}

# Each of these two installs a folder of Python packages, and sets the variable of its own name to that folder.
wheel_tools() {
  wheel_tools=$PWD/.tools/wheel-$(python_tag)
  wheels "${wheel_tools##*/}" scikit-build-core==1.2.1 nanobind==3.1.0 auditwheel==6.8.2 patchelf==0.19.3.0 build==1.6.1
}

# About 5 GB, nearly all of it PyTorch's CUDA libraries. Python compiles the few modules that the tests import.
test_packages() {
  test_packages=$PWD/.tools/tests-$(python_tag)
  wheels "${test_packages##*/}" --no-compile \
    torch==2.16.0 numpy==2.4.6 ml_dtypes==0.7.0 pytest==9.2.0 ray==2.61.0 safetensors==0.8.0
}
