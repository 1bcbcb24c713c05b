# shellcheck shell=bash
# Ways to get a program, shared by the set-up scripts.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

conda=$(command -v micromamba || command -v conda || true)

# conda_forge DIRECTORY PACKAGE...
conda_forge() {
  "$conda" create -q -y -p "$1" --override-channels -c conda-forge "${@:2}" >/dev/null
}

from_debian() {
  command -v "$1" >/dev/null && return
  local root=()
  [ "$(id -u)" = 0 ] || root=(sudo)
  # One unreachable third-party source must not stop us; the install says if Debian's is missing.
  "${root[@]}" apt-get update -qq >/dev/null 2>&1 || true
  "${root[@]}" apt-get install -y -qq --no-install-recommends "$1" >/dev/null
}
