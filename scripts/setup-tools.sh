#!/usr/bin/env bash
# Gets the outside programs that the tests use. Where one cannot be had, its tests say so and are skipped.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
# shellcheck source=scripts/install.sh
source scripts/install.sh

if [ ! -e .tools/bin/complete ] && [ -n "$conda" ]; then
  echo "Installing actionlint, grpcurl, kind and a Kubernetes control plane in .tools"
  rm -rf .tools/env
  conda_forge "$PWD/.tools/env" actionlint grpcurl etcd kubernetes-kind kubernetes-server=1.34.3 kubernetes-client=1.34.3
  mkdir -p .tools/bin
  for program in actionlint grpcurl etcd kind kubectl kube-apiserver kube-controller-manager; do
    ln -sf "../env/bin/$program" .tools/bin/
  done
  touch .tools/bin/complete
fi

if [ ! -e .tools/bin/act ] && [ -n "$conda" ]; then
  echo "Installing act in .tools"
  rm -rf .tools/act
  conda_forge "$PWD/.tools/act" act=0.2.87
  ln -sf ../act/bin/act .tools/bin/
fi

# The version that hosted runners have. With DOCKER_CONFIG set to its directory, `docker compose` is this one.
if [ ! -e .tools/compose-2.38/cli-plugins/docker-compose ] && [ -n "$conda" ]; then
  echo "Installing Compose 2.38.2 in .tools"
  rm -rf .tools/compose-2.38
  conda_forge "$PWD/.tools/compose-2.38/env" docker-compose=2.38.2
  mkdir -p .tools/compose-2.38/cli-plugins
  ln -sf ../env/bin/docker-compose .tools/compose-2.38/cli-plugins/
fi

if ! command -v chromium google-chrome >/dev/null && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
  echo "Installing Chromium"
  from_debian chromium
fi
