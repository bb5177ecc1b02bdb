# shellcheck shell=bash
# What the cluster's script and the scenarios share: reporting, waiting, and getting images onto the node.

export NODE_IP=10.244.0.1
# Seconds before anything counts as stuck. Long, since only a failing run spends it.
PATIENCE=300

say() { printf '\n== %s (%d s)\n' "$*" "$SECONDS" >&2; }

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

need() {
  local program
  for program; do
    command -v "$program" >/dev/null || fail "$program is not on PATH; CONTRIBUTING.md lists what this test needs"
  done
}

# eventually WHAT COMMAND...
eventually() {
  local deadline=$((SECONDS + PATIENCE)) output
  until output=$("${@:2}" 2>&1); do
    ((SECONDS < deadline)) || fail "gave up waiting until $1: $output"
    sleep 1
  done
}

# prints TEXT COMMAND...: succeeds if the command prints exactly that.
prints() {
  local output
  output=$("${@:2}") && [[ $output == "$1" ]] && return
  echo "${*:2} printed '$output', not '$1'" >&2
  return 1
}

# Copies an image from buildah's store to the node's.
load_image() {
  buildah push --quiet "$1" "docker-archive:$WORK/image.tar:$1"
  ctr --namespace k8s.io images import "$WORK/image.tar" >/dev/null
  rm "$WORK/image.tar"
}

# build_image NAME CONTEXT <DOCKERFILE
build_image() {
  buildah build --quiet --pull-never --tag "$1" --file - "$2" >/dev/null
  load_image "$1"
}
