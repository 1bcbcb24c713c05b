#!/usr/bin/env bash
# Gets Compose and the scenarios' image where they are missing. Does nothing without an engine.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/install.sh
source scripts/install.sh

image=scenario-harness-services:1
image_dir=tests/e2e/image

install_compose() {
  local plugin=${DOCKER_CONFIG:-$HOME/.docker}/cli-plugins/docker-compose
  if [ -e "$plugin" ]; then
    echo "$plugin is not a working Compose 2.24 or later. Remove or upgrade it." >&2
    return 1
  fi
  echo "Installing Docker Compose as $plugin"
  if [ -n "$conda" ]; then
    conda_forge "$scratch/env" docker-compose
    cp "$scratch/env/bin/docker-compose" "$scratch"
  else
    curl -fsSL -o "$scratch/docker-compose" \
      "https://github.com/docker/compose/releases/download/v2.38.2/docker-compose-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)"
  fi
  mkdir -p "$(dirname "$plugin")"
  install -m 755 "$scratch/docker-compose" "$plugin"
}

# Compose from conda-forge calls its version "dev", so ask for a feature of 2.24 instead.
compose_is_usable() {
  echo 'services: {a: {image: a, env_file: [{path: absent, required: false}]}}' |
    docker compose -p probe -f - config >/dev/null 2>&1
}

build_image() {
  echo "Building $image"
  if docker pull -q "$(sed -n 's/^FROM //p' $image_dir/Dockerfile)" >/dev/null 2>&1; then
    docker build -q --label "recipe=$recipe" -t $image $image_dir
    return
  fi
  echo "No base image can be pulled; using mmdebstrap"
  from_debian mmdebstrap
  mmdebstrap --quiet --variant=apt --include="$(paste -sd, $image_dir/packages.txt)" bookworm "$scratch/root.tar"
  docker import -c 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
    -c "LABEL recipe=$recipe" "$scratch/root.tar" $image
}

docker version >/dev/null 2>&1 || exit 0
compose_is_usable || install_compose
recipe=$(cat $image_dir/* | cksum | tr ' ' -)
[ "$(docker image inspect -f '{{.Config.Labels.recipe}}' $image 2>/dev/null)" = "$recipe" ] || build_image
