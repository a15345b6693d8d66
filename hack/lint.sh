#!/usr/bin/env bash
# Runs go vet and golangci-lint on all code, tests too, and checks the layers. It
# installs golangci-lint into .cache/: from conda-forge where micromamba is at hand,
# or else from source.
set -euo pipefail
cd "$(dirname "$0")/.."
. hack/env.sh

version=2.12.2
prefix=$PWD/.cache/golangci-lint-$version
if [[ ! -x $prefix/bin/golangci-lint ]]; then
  if ! { command -v micromamba >/dev/null && micromamba create -y -q -p "$prefix" -c conda-forge "golangci-lint=$version"; }; then
    GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
  fi
fi

GOGC=400 go vet ./...
go test -vet=off ./test/layers
# Its cache holds absolute paths, so one that checkouts share reports files of those that are gone.
GOLANGCI_LINT_CACHE=$prefix/cache "$prefix/bin/golangci-lint" run ./...
