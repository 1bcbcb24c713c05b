#!/usr/bin/env bash
# Usage: floor.sh SCENARIO_DIR. The least that the engine needs: create, start all at once, remove.
set -euo pipefail
E2E_LOG_DIR=$(mktemp -d)
export E2E_LOG_DIR COMPOSE_PROJECT_NAME=bench-$$
cd "$1"
docker compose create
containers=$(docker ps -aq --filter "label=com.docker.compose.project=$COMPOSE_PROJECT_NAME")
xargs -n1 -P0 docker start <<< "$containers"
xargs docker rm -f <<< "$containers"
docker network rm "${COMPOSE_PROJECT_NAME}_default"
rm -rf "$E2E_LOG_DIR"
