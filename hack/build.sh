#!/usr/bin/env bash
# Usage: hack/build.sh programs [DIR] | control-plane | kubernetes VERSION | kubelet | operators | tool NAME
#
#   programs            Lifeboat's programs, into DIR (default bin/)
#   control-plane       etcd, the Kubernetes control plane and kubectl, into .cache/bin/
#   kubernetes VERSION  the control plane and kubectl of another Kubernetes, such as 1.35 (its latest
#                       patch) or 1.35.2, into .cache/kubernetes-VERSION/
#   kubelet             the kubelet, into .cache/bin/
#   operators           KubeRay, JobSet, LeaderWorkerSet and Kueue, as pinned in hack/operators, into .cache/bin/
#   tool NAME           a tool pinned in hack/tools, into .cache/bin/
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

# build_kubernetes DIR COMMAND... builds them from the Kubernetes that the working directory's module requires.
build_kubernetes() {
  local out=$1
  shift
  go build -o "$out/" -ldflags "-s -w $(kubernetes_stamp "")" "${@/#/k8s.io/kubernetes/cmd/}"
}
control_plane=(kube-apiserver kube-controller-manager kube-scheduler kubectl)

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
  build_kubernetes "$cache" "${control_plane[@]}"
  ;;
kubernetes)
  [[ ${2:-} =~ ^1\.[0-9]+(\.[0-9]+)?$ ]] || { echo "The version of Kubernetes is \"${2:-}\"; it must look like 1.35 or 1.35.2" >&2; exit 2; }
  root=$PWD out=$PWD/.cache/kubernetes-$2
  announce "$out/kube-apiserver" "Kubernetes $2 from source" "ten minutes"
  # One module can require only one version of Kubernetes, so each other version gets a module of its own.
  mkdir -p "$out/module"
  cd "$out/module"
  if [[ ! -f pinned ]]; then
    rm -f go.mod go.sum
    go mod init control-plane 2>/dev/null
    "$root/hack/require-kubernetes.sh" "$(module_version "k8s.io/kubernetes@v$2")"
    touch pinned
  fi
  GOFLAGS="$GOFLAGS -mod=mod" build_kubernetes "$out" "${control_plane[@]}"
  "$out/kube-apiserver" --version
  ;;
kubelet)
  announce "$cache/kubelet" "the kubelet from source" "two minutes"
  build_kubernetes "$cache" kubelet
  ;;
operators)
  announce "$cache/kueue" "KubeRay, JobSet, LeaderWorkerSet and Kueue from source" "ten minutes"
  go -C hack/operators build -o "$cache/kuberay" -ldflags "-s -w" github.com/ray-project/kuberay/ray-operator
  go -C hack/operators build -o "$cache/jobset" -ldflags "-s -w" sigs.k8s.io/jobset
  go -C hack/operators build -o "$cache/lws" -ldflags "-s -w" sigs.k8s.io/lws/cmd
  # Kueue needs a controller-runtime that the other three do not compile with, so it has a module of its own.
  go -C hack/operators/kueue build -o "$cache/kueue" -ldflags "-s -w" sigs.k8s.io/kueue/cmd/kueue
  ;;
tool)
  name=${2:?name a tool}
  announce "$cache/$name" "$name" "two minutes"
  package=$(go -C hack/tools list tool | grep "/$name\$") || { echo "hack/tools/go.mod pins no tool named $name" >&2; exit 2; }
  go -C hack/tools build -o "$cache/$name" -ldflags "-s -w" "$package"
  ;;
*)
  sed -n '2,10s/^# \{0,1\}//p' "$0" >&2
  exit 2
  ;;
esac
