#!/usr/bin/env bash
# A one-node OpenSearch for tests and trials, reachable from this machine only. It needs micromamba.
#   scripts/opensearch.sh start    installs it if need be, and prints its URL once it answers
#   scripts/opensearch.sh stop     stops it, and deletes its indexes
set -euo pipefail

home=${PRIORLAB_OPENSEARCH_HOME:-/tmp/priorlab-opensearch}
port=${PRIORLAB_OPENSEARCH_PORT:-9200}
state=$home/state-$port
url=http://127.0.0.1:$port

stop() {
    if [ -f "$state/pid" ] && grep -qs opensearch "/proc/$(cat "$state/pid")/cmdline"; then
        pid=$(cat "$state/pid")
        kill "$pid"
        while grep -qs opensearch "/proc/$pid/cmdline"; do sleep 0.2; done
    fi
    rm -rf "$state"
}

start() {
    [ -x "$home/env/bin/opensearch" ] || micromamba create -y -q -p "$home/env" -c conda-forge 'opensearch>=3' >&2
    local server=$home/env/libexec/opensearch as_user=()
    stop
    mkdir -p "$state"/{data,logs,tmp} "$server/plugins"
    cp -r "$server/config" "$state/config"
    cat >"$state/config/opensearch.yml" <<YAML
network.host: 127.0.0.1
http.port: $port
discovery.type: single-node
path.data: $state/data
path.logs: $state/logs
cluster.routing.allocation.disk.threshold_enabled: false
YAML
    sed -i "s|file=logs/|file=$state/logs/|" "$state/config/jvm.options"
    # A short trial gains less from the optimising compiler than it pays for it.
    echo "-XX:TieredStopAtLevel=1" >>"$state/config/jvm.options"
    if [ "$(id -u)" = 0 ]; then # OpenSearch refuses to run as root
        chown -R nobody "$state" "$server/logs"
        as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
    fi
    "${as_user[@]}" env OPENSEARCH_JAVA_HOME="$home/env/lib/jvm" OPENSEARCH_PATH_CONF="$state/config" \
        OPENSEARCH_TMPDIR="$state/tmp" "$server/bin/opensearch" -d -p "$state/pid" >"$state/start.log" 2>&1 ||
        { cat "$state/start.log" >&2; exit 1; }
    curl -fsS --noproxy '*' --retry 60 --retry-delay 1 --retry-all-errors -o /dev/null \
        "$url/_cluster/health?wait_for_status=yellow" 2>>"$state/start.log" || { cat "$state/start.log" >&2; exit 1; }
    echo "$url"
}

case ${1:-} in
start | stop) "$1" ;;
*) echo "usage: $0 start|stop" >&2; exit 2 ;;
esac
