# Two GPUs, so only the small model runs, beside the embedder.
apiVersion: apps.nvidia.com/v1alpha1
kind: NIMService
metadata:
  name: llama-70b
spec:
  replicas: 0
---
apiVersion: apps.nvidia.com/v1alpha1
kind: NIMService
metadata:
  name: mixtral
spec:
  replicas: 0
