#!/usr/bin/env bash
# Runs Prometheus's rule tests, from hack/alert-tests, on the alerts that the
# chart renders, and checks that Prometheus can parse the dashboard's queries.
set -euo pipefail
cd "$(dirname "$0")/.."

command -v promtool >/dev/null || { echo "promtool is not on PATH. It comes with Prometheus (Debian: prometheus)." >&2; exit 2; }
hack/build.sh tool helm

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The spec of a PrometheusRule is a rule file.
for kind in CronJob Deployment; do
  .cache/bin/helm template lifeboat manifests/chart --namespace lifeboat-system --kube-version 1.36.0 \
    --set "kind=$kind,prometheusRule.enabled=true" --show-only templates/monitoring/prometheusrule.yaml |
    sed '1,/^spec:/d' >"$work/$kind.rules"
done

awk 'BEGIN { print "groups:\n- name: dashboard\n  rules:" }
  sub(/^ *"expr": /, "") { sub(/,$/, ""); print "  - record: line_" NR "\n    expr: " $0 }' \
  manifests/chart/files/dashboard.json >"$work/dashboard.rules"

cp hack/alert-tests/*.yaml "$work"
cd "$work"
promtool check rules --lint-fatal ./*.rules
promtool test rules ./*.yaml
