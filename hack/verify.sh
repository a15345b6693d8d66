#!/usr/bin/env bash
# Fails if a generated file or a version pin is out of date. It works on a copy,
# so it never changes the checkout.
set -euo pipefail
cd "$(dirname "$0")/.."
. hack/env.sh

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
mkdir -p .cache
tar -c --exclude=./.git --exclude=./.cache --exclude=./bin --exclude=./dist . | tar -x -C "$copy"
ln -s "$PWD/.cache" "$copy/.cache"

"$copy/hack/pin-versions.sh"
"$copy/hack/generate.sh"
if ! diff -ru --exclude=.git --exclude=.cache --exclude=bin --exclude=dist . "$copy"; then
  echo "These files are out of date. Run hack/pin-versions.sh and make generate." >&2
  exit 1
fi
echo "Generated files and version pins are current."
