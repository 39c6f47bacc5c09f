#!/usr/bin/env bash
# A PostgreSQL with pgvector for tests and trials, reachable from this machine only. It needs micromamba.
#   scripts/postgres.sh start    installs it if need be, and prints its URL once it answers
#   scripts/postgres.sh stop     stops it, and deletes its data
set -euo pipefail

home=${PRIORLAB_POSTGRES_HOME:-/tmp/priorlab-postgres}
port=${PRIORLAB_POSTGRES_PORT:-5433}
state=$home/state-$port
as_user=()
if [ "$(id -u)" = 0 ]; then # PostgreSQL refuses to run as root
    as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
fi
cd /

stop() {
    if [ -f "$state/data/postmaster.pid" ]; then
        "${as_user[@]}" "$home/env/bin/pg_ctl" -D "$state/data" -m immediate stop >/dev/null || true
    fi
    rm -rf "$state"
}

start() {
    [ -x "$home/env/bin/postgres" ] || micromamba create -y -q -p "$home/env" -c conda-forge postgresql pgvector >&2
    stop
    mkdir -p "$state"
    local password
    password=$(od -An -N12 -tx1 /dev/urandom | tr -d ' ')
    chmod 700 "$state"
    echo "$password" >"$state/password"
    [ "$(id -u)" != 0 ] || chown -R nobody "$state"
    "${as_user[@]}" "$home/env/bin/initdb" -D "$state/data" -U priorlab -A scram-sha-256 --pwfile "$state/password" \
        -E UTF8 --locale C --no-sync >/dev/null
    "${as_user[@]}" "$home/env/bin/pg_ctl" -D "$state/data" -l "$state/log" -w start >/dev/null \
        -o "-p $port -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off" ||
        { cat "$state/log" >&2; exit 1; }
    echo "postgresql://priorlab:$password@127.0.0.1:$port/postgres"
}

case ${1:-} in
start | stop) "$1" ;;
*) echo "usage: $0 start|stop" >&2; exit 2 ;;
esac
