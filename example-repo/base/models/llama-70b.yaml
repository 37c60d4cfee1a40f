apiVersion: apps.nvidia.com/v1alpha1
kind: NIMCache
metadata:
  name: llama-70b
spec:
  source:
    ngc:
      modelPuller: nvcr.io/nim/meta/llama-3.3-70b-instruct:1.12.0
      pullSecret: ngc-secret
      authSecret: ngc-api-secret
      model:
        engine: tensorrt_llm
        tensorParallelism: "4"
  storage:
    pvc:
      create: true
      size: 300Gi
      volumeAccessMode: ReadWriteMany
---
apiVersion: apps.nvidia.com/v1alpha1
kind: NIMService
metadata:
  name: llama-70b
spec:
  replicas: 1
  image:
    repository: nvcr.io/nim/meta/llama-3.3-70b-instruct
    tag: "1.12.0"
    pullSecrets: [ngc-secret]
  authSecret: ngc-api-secret
  storage:
    nimCache:
      name: llama-70b
  resources:
    limits:
      nvidia.com/gpu: 4
  expose:
    service:
      type: ClusterIP
      port: 8000
