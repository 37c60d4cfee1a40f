# One node of eight GPUs. The two large models take turns on four of them.
apiVersion: apps.nvidia.com/v1alpha1
kind: NIMService
metadata:
  name: llama-8b
spec:
  replicas: 2
---
apiVersion: apps.nvidia.com/v1alpha1
kind: NIMService
metadata:
  name: llama-70b
spec:
  replicas: 1
---
apiVersion: apps.nvidia.com/v1alpha1
kind: NIMService
metadata:
  name: mixtral
spec:
  replicas: 0
