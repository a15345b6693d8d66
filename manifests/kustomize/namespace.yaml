apiVersion: v1
kind: Namespace
metadata:
  name: lifeboat-system
  labels:
    app.kubernetes.io/name: lifeboat
    app.kubernetes.io/instance: lifeboat
    pod-security.kubernetes.io/enforce: restricted
