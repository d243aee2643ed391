#!/bin/sh
# The three tools. The router has already confined each path to the folder.
set -eu

refuse() {
  echo "$1" >&2
  exit 1
}

case $1 in
  list) ls -p -- "$2" ;;
  make_folder) mkdir -p -- "$2" && echo made ;;
  move)
    if [ ! -f "$2" ] || [ -L "$2" ]; then refuse "the source is not a plain file"; fi
    if [ -e "$3" ] || [ -L "$3" ]; then refuse "the target exists; choose another name"; fi
    # A link, unlike a move, also fails if the target appears after that check.
    ln -- "$2" "$3"
    rm -- "$2"
    echo moved
    ;;
  *) refuse "unknown tool" ;;
esac
