# shellcheck shell=bash
# Ways to get a program, shared by the set-up scripts.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# from_conda_forge PROGRAM DESTINATION, for programs that are one static file.
from_conda_forge() {
  micromamba create -q -y -p "$scratch/env-$1" -c conda-forge "$1" >/dev/null
  install -m 755 "$scratch/env-$1/bin/$1" "$2"
}

from_debian() {
  command -v "$1" >/dev/null && return
  local root=()
  [ "$(id -u)" = 0 ] || root=(sudo)
  # One unreachable third-party source must not stop us; the install says if Debian's is missing.
  "${root[@]}" apt-get update -qq >/dev/null 2>&1 || true
  "${root[@]}" apt-get install -y -qq --no-install-recommends "$1" >/dev/null
}
