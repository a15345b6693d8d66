# shellcheck shell=bash
# The one set of build flags. Kubernetes takes ten minutes to compile, and a
# command that ran with other flags would miss the build cache and do it again.
export CGO_ENABLED=0
export GOFLAGS="-buildvcs=false -trimpath -gcflags=all=-dwarf=false"
