#!/usr/bin/env bash
# Starts Debian's PostgreSQL in the order of the official image: on an empty data directory, a temporary server that
# listens only on its socket makes the database and runs the first scripts. The real server follows.
set -euo pipefail
export PATH=/usr/lib/postgresql/15/bin:$PATH PGDATA=/var/lib/postgresql/data
shopt -s nullglob

if [ "$(id -u)" = 0 ]; then
  install -d -o postgres -g postgres -m 700 $PGDATA
  install -d -o postgres -g postgres /var/run/postgresql
  exec setpriv --reuid postgres --regid postgres --init-groups bash "$0"
fi

if [ ! -s $PGDATA/PG_VERSION ]; then
  initdb --no-sync --encoding=UTF8 --auth-local=trust --auth-host=scram-sha-256 --pwfile=<(echo "$POSTGRES_PASSWORD")
  echo "host all all all scram-sha-256" >>$PGDATA/pg_hba.conf
  pg_ctl start --wait -o "-c listen_addresses=''"
  createdb "$POSTGRES_DB"
  for script in /docker-entrypoint-initdb.d/*.sql; do
    psql -v ON_ERROR_STOP=1 -d "$POSTGRES_DB" -f "$script"
  done
  pg_ctl stop --wait --mode=fast
fi
exec postgres -c listen_addresses='*'
