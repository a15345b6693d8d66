#!/usr/bin/env bash
# Usage: hack/bench.sh [FLAGS]
#
# Builds Lifeboat, and its peers into .cache/bin/, and measures it against them.
# The flags are those of test/bench; --help lists them.
set -euo pipefail
cd "$(dirname "$0")/.."
. hack/env.sh

hack/build.sh programs
go build -o .cache/bin/descheduler -ldflags "-s -w" sigs.k8s.io/descheduler/cmd/descheduler
hack/build.sh tool helm
hack/build.sh tool capacity-scheduler
plugins=$(go -C hack/tools list -m -f '{{.Dir}}' sigs.k8s.io/scheduler-plugins)
install -m 644 "$plugins/config/crd/bases/scheduling.x-k8s.io_elasticquotas.yaml" .cache/elasticquotas.yaml

go build -o .cache/bin/bench ./test/bench
exec .cache/bin/bench "$@"
