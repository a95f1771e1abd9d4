# Sourced from the root of the repository. Neither function touches the network when it has nothing to install.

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
  python3 -m pip install --only-binary=:all: --target "$folder.partial" "$@"
  mv "$folder.partial" "$folder"
}
