#!/usr/bin/env bash
# Rewrites the generated files: deep copies, the CRD and the plain manifests.
set -euo pipefail
cd "$(dirname "$0")/.."
. hack/env.sh

hack/build.sh tool controller-gen
.cache/bin/controller-gen object paths=./pkg/apis/... paths=./pkg/plugins/notreadynodes
.cache/bin/controller-gen crd paths=./pkg/apis/... output:crd:dir=manifests/crd
hack/generate-manifests.sh
