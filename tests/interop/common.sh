# shellcheck shell=bash
# Sourced by each test's `run`. Gives it $root, $reach, a $scratch folder, and ways to install and start things.
# shellcheck source=tests/interop/install.sh
source "$(dirname "${BASH_SOURCE[0]}")/install.sh"

scratch=$(mktemp -d)
started=()

finish() {
  for pid in "${started[@]}"; do kill "$pid" 2>/dev/null || true; done
  wait
  rm -rf "$scratch"
}
trap finish EXIT

# Selected as `cargo test --workspace` selects it, so that nothing is compiled twice.
cargo test --quiet --manifest-path "$root/Cargo.toml" --workspace --test integration --no-run
reach=$target/debug/reach
export XDG_STATE_HOME=$scratch/state XDG_DATA_HOME=$scratch/share
unset REACH_URL REACH_KEY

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
