#!/usr/bin/env bash
# Usage: setup-image.sh shop|rabbitmq
# Builds an image of real servers from Debian's packages, unless it is current. Does nothing without an engine.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/install.sh
source scripts/install.sh

case ${1-} in
  shop) packages=(ca-certificates postgresql-15 python3-fastapi python3-multipart python3-psycopg python3-uvicorn socat) ;;
  rabbitmq) packages=(python3-pika rabbitmq-server socat) ;;
  *) echo "Usage: $0 shop|rabbitmq" >&2 && exit 2 ;;
esac
image=scenario-harness-$1:1
# It installs whatever the packages.txt beside it lists.
dockerfile=tests/e2e/image/Dockerfile

build_image() {
  echo "Building $image"
  if docker pull -q "$(sed -n 's/^FROM //p' $dockerfile)" >/dev/null 2>&1; then
    docker build -q --label "recipe=$recipe" -t "$image" "$scratch"
    return
  fi
  echo "No base image can be pulled; using mmdebstrap"
  from_debian mmdebstrap
  mmdebstrap --quiet --variant=apt --include="$(paste -sd, "$scratch/packages.txt")" bookworm "$scratch/root.tar"
  docker import -c 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
    -c "LABEL recipe=$recipe" "$scratch/root.tar" "$image"
}

docker version >/dev/null 2>&1 || exit 0
cp $dockerfile "$scratch"
printf '%s\n' "${packages[@]}" >"$scratch/packages.txt"
recipe=$(cat "$scratch"/* | cksum | tr ' ' -)
[ "$(docker image inspect -f '{{.Config.Labels.recipe}}' "$image" 2>/dev/null)" = "$recipe" ] || build_image
