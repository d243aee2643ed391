# shellcheck shell=bash
# Sourced by each test's `run`. Gives it $root, $reach, a $scratch folder, and ways to install and start things.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/reach-interop
scratch=$(mktemp -d)
started=()
mkdir -p "$tools"

finish() {
  for pid in "${started[@]}"; do kill "$pid" 2>/dev/null || true; done
  wait
  rm -rf "$scratch"
}
trap finish EXIT

# The same features as `cargo test --workspace`, so that nothing is compiled twice.
cargo test --quiet --manifest-path "$root/Cargo.toml" --test integration --no-run
reach=${CARGO_TARGET_DIR:-$root/target}/debug/reach
export XDG_STATE_HOME=$scratch/state XDG_DATA_HOME=$scratch/share
unset REACH_URL REACH_KEY

# apt_install PACKAGE...: installs those that are missing.
apt_install() {
  dpkg -s "$@" >/dev/null 2>&1 && return
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# conda_install NAME PACKAGE...: installs from conda-forge, and puts the programs on PATH.
conda_install() {
  local prefix=$tools/conda-$1
  shift
  [ -d "$prefix/bin" ] || micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@" >/dev/null
  PATH=$prefix/bin:$PATH
}

# pip_install NAME REQUIREMENT...: installs into a virtual environment of that name, and puts it on PATH.
pip_install() {
  local environment=$tools/python-$1
  shift
  [ -d "$environment" ] || python3 -m venv "$environment"
  "$environment/bin/pip" install --quiet --disable-pip-version-check "$@"
  PATH=$environment/bin:$PATH
}

free_port() {
  python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# background NAME COMMAND...: runs until the test ends, with its output in $scratch/NAME.log.
background() {
  local log=$scratch/$1.log
  shift
  "$@" >"$log" 2>&1 &
  started+=($!)
}

# wait_for COMMAND...: tries it until it succeeds, and shows the logs if it never does.
wait_for() {
  for _ in $(seq 3000); do
    "$@" >/dev/null 2>&1 && return
    sleep 0.1
  done
  echo "gave up waiting for: $*" >&2
  tail -n 50 "$scratch"/*.log >&2
  return 1
}

# serve ARGUMENT...: starts `reach serve`, and sets REACH_URL and REACH_KEY (the admin's).
serve() {
  local address grpc=(--grpc-listen off)
  address=127.0.0.1:$(free_port)
  [[ " $* " != *" --grpc-listen "* ]] || grpc=()
  export REACH_URL=http://$address REACH_KEY=the-admin-key-of-this-test
  background "serve-${address#*:}" env REACH_ADMIN_KEY="$REACH_KEY" \
    "$reach" serve --listen "$address" --data-dir "$scratch/data-${address#*:}" "${grpc[@]}" "$@"
  wait_for curl --silent --fail "$REACH_URL/readyz"
}
