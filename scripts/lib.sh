# shellcheck shell=bash
# Paths and helpers for the other scripts. Those that run on macOS keep to bash 3.2.
# shellcheck disable=SC2034
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
CACHE=${WEIR_CACHE:-$HOME/.cache/weir}
BIN=${CARGO_TARGET_DIR:-$ROOT/target}/release
KAFKA_VERSION=${KAFKA_VERSION:-4.4.0}
KAFKA_JARS=${KAFKA_JARS:-$CACHE/kafka-$KAFKA_VERSION}
IMAGE_REPOSITORY=${WEIR_IMAGE_REPOSITORY:-localhost/weir}
IMAGE_TAG=${WEIR_IMAGE_TAG:-dev}
CLUSTER=${WEIR_CLUSTER:-dev}
CLUSTER_DATA=${WEIR_DATA:-/var/tmp/weir}/$CLUSTER
TOOLS=${WEIR_TOOLS:-$ROOT/.tools}

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

has() { command -v "$1" >/dev/null; }

sha256() { if has sha256sum; then sha256sum "$@"; else shasum -a 256 "$@"; fi; }

# Prints the comment at the top of the calling script.
usage() {
    sed -n '/^# shellcheck/q; 2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
    exit 2
}

# wait_for WHAT COMMAND...: repeats the command until it succeeds.
wait_for() {
    local what=$1 deadline=$((SECONDS + ${WEIR_WAIT_SECONDS:-300})) output
    shift
    until output=$("$@" 2>&1); do
        ((SECONDS < deadline)) || die "timed out waiting for $what: $output"
        sleep 0.5
    done
}

# Whether process $1 lives and has $2 in its command line. A pid alone may have been reused.
is_process() { grep -qsF -- "$2" "/proc/$1/cmdline"; }

# kill_recorded PID_FILE MARK: kills the recorded process, if it is still the one, and waits for its end.
kill_recorded() {
    local pid
    pid=$(cat "$1")
    if is_process "$pid" "$2"; then kill -KILL "$pid"; fi
    while is_process "$pid" "$2"; do sleep 0.05; done
    rm "$1"
}

# Prints `kind` or `launcher`: the one that is asked for, else kind if Docker runs.
driver() {
    if [[ -n ${WEIR_DRIVER:-} ]]; then
        [[ $WEIR_DRIVER =~ ^(kind|launcher)$ ]] || die "WEIR_DRIVER must be kind or launcher, not '$WEIR_DRIVER'"
        echo "$WEIR_DRIVER"
    elif [[ ! -d $CLUSTER_DATA/pki ]] && docker version >/dev/null 2>&1; then
        echo kind
    else
        echo launcher
    fi
}

# make_image NAME REFERENCE ARCHIVE: with Docker the Dockerfile builds it; without, it holds the
# binaries that `make build` last made.
make_image() {
    say "Making $2"
    if [[ $(driver) == kind ]]; then
        docker build --target "$1" --tag "$2" "$ROOT"
        docker save --output "$3" "$2"
    else
        "$ROOT/scripts/pack-image" "$@"
    fi
}

# Puts Helm and the programs that scripts/install gets on the PATH, after the host's own.
use_tools() {
    export PATH=$PATH:$TOOLS:$CACHE/cluster/bin:$CACHE/checks/bin:$CACHE/prometheus/bin:$CACHE/unpacked/usr/bin
}
