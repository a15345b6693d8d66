#!/usr/bin/env bash
# Usage: hack/build.sh programs [DIR] | control-plane | tool NAME
#
#   programs       Lifeboat's programs, into DIR (default bin/)
#   control-plane  etcd, the Kubernetes control plane and kubectl, into .cache/bin/
#   tool NAME      a tool pinned in hack/tools, into .cache/bin/
#
# Go skips whatever is up to date, so this is quick after the first time.
set -euo pipefail
cd "$(dirname "$0")/.."
. hack/env.sh
export GOGC=400 # The compiler spends less time collecting garbage.

cache=$PWD/.cache/bin
module_version() { go list -m -f '{{.Version}}' "$1"; }

# Kubernetes derives its feature gates from the version it believes it has.
kubernetes_stamp() {
  local version minor package
  version=$(module_version k8s.io/kubernetes)
  minor=${version#v1.}
  for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
    echo -n "-X $package.gitVersion=$version$1 -X $package.gitMajor=1 -X $package.gitMinor=${minor%%.*} "
  done
}

announce() {
  [[ -e $1 ]] || echo "Building $2. With a cold Go cache this takes about $3 on two cores, once." >&2
}

case "${1:-}" in
programs)
  out=${2:-bin}
  version=${VERSION:-$(cat VERSION)}
  announce "$out/lifeboat-scheduler" "Lifeboat's programs" "six minutes"
  go build -o "$out/" -ldflags "-s -w $(kubernetes_stamp "+lifeboat.$version") \
    -X lifeboat.dev/lifeboat/internal/version.Lifeboat=$version \
    -X sigs.k8s.io/descheduler/pkg/version.version=$(module_version sigs.k8s.io/descheduler)" ./cmd/...
  ;;
control-plane)
  announce "$cache/kube-apiserver" "etcd and Kubernetes from source" "ten minutes"
  go build -o "$cache/etcd" -ldflags "-s -w" go.etcd.io/etcd/server/v3
  go build -o "$cache/" -ldflags "-s -w $(kubernetes_stamp "")" \
    k8s.io/kubernetes/cmd/{kube-apiserver,kube-controller-manager,kube-scheduler,kubectl}
  ;;
tool)
  name=${2:?name a tool}
  announce "$cache/$name" "$name" "two minutes"
  package=$(go -C hack/tools list tool | grep "/$name\$") || { echo "hack/tools/go.mod pins no tool named $name" >&2; exit 2; }
  go -C hack/tools build -o "$cache/$name" -ldflags "-s -w" "$package"
  ;;
*)
  sed -n '2,6s/^# \{0,1\}//p' "$0" >&2
  exit 2
  ;;
esac
