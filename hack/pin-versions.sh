#!/usr/bin/env bash
# Rewrites the version pins in go.mod. To upgrade, edit the versions here and run it.
#
# k8s.io/kubernetes requires its staging modules at v0.0.0 and points them at its
# own tree, so whoever imports it must replace each one with a published release.
set -euo pipefail
cd "$(dirname "$0")/.."

kubernetes=v1.36.8
descheduler=v0.36.0
etcd=v3.6.8
# The descheduler asks for a kube-openapi that this Kubernetes does not build with.
kube_openapi=v0.0.0-20260512234627-ef417d054102

upstream=$(cd / && go mod download -json "k8s.io/kubernetes@$kubernetes" | sed -n 's/.*"GoMod": "\(.*\)".*/\1/p')
edits=()
while read -r module; do
  edits+=("-replace=$module=$module@v0${kubernetes#v1}")
done < <(sed -n 's|^[[:space:]]*\(k8s.io/[^ ]*\) => ./staging/.*|\1|p' "$upstream")

go mod edit "${edits[@]}" \
  "-replace=k8s.io/kube-openapi=k8s.io/kube-openapi@$kube_openapi" \
  "-require=k8s.io/kubernetes@$kubernetes" \
  "-require=sigs.k8s.io/descheduler@$descheduler" \
  "-require=go.etcd.io/etcd/server/v3@$etcd"
go mod tidy
