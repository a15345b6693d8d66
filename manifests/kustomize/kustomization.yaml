# The chart's defaults as plain manifests. hack/generate-manifests.sh writes
# crd.yaml, descheduler.yaml and scheduler.yaml.
#
# Do not set "namespace" in an overlay: it would also move the roles that must
# stay in kube-system and kube-node-lease. Render the chart with another instead.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crd.yaml
  - descheduler.yaml
  - scheduler.yaml
images:
  - name: lifeboat
    newName: lifeboat # Where you pushed the image.
