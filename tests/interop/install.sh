# shellcheck shell=bash disable=SC2034
# Ways to install other programs, into the user's cache folder where that can be done. Sets $root and $target.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
tools=${XDG_CACHE_HOME:-$HOME/.cache}/reach-interop
mkdir -p "$tools"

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
