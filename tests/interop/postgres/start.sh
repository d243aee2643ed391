# shellcheck shell=bash disable=SC2154
# Sourced after common.sh.

# start_postgres: starts a server of this test's own, and sets REACH_TEST_POSTGRES to a superuser's address.
start_postgres() {
  apt_install postgresql
  local port folder=$scratch/postgres as_owner=()
  PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort --version-sort | tail -n 1):$PATH
  port=$(free_port)
  mkdir "$folder"
  # PostgreSQL refuses to run as root.
  if [ "$(id -u)" = 0 ]; then
    chmod o+x "$scratch"
    chown postgres "$folder"
    as_owner=(setpriv --reuid postgres --regid postgres --init-groups env --chdir "$folder")
  fi
  "${as_owner[@]}" initdb --pgdata "$folder" --username reach --auth trust --encoding UTF8 --no-locale --no-sync >/dev/null
  background postgres "${as_owner[@]}" postgres -D "$folder" -h 127.0.0.1 -p "$port" -k ''
  export REACH_TEST_POSTGRES=postgres://reach@127.0.0.1:$port/postgres
  wait_for psql "$REACH_TEST_POSTGRES" --command 'SELECT 1'
}
