apiVersion: v1
kind: Namespace
metadata:
  name: nimsync
  labels:
    pod-security.kubernetes.io/enforce: restricted
