apiVersion: apps.nvidia.com/v1alpha1
kind: NIMCache
metadata:
  name: mixtral
spec:
  source:
    ngc:
      modelPuller: nvcr.io/nim/mistralai/mixtral-8x7b-instruct-v01:1.8.4
      pullSecret: ngc-secret
      authSecret: ngc-api-secret
      model:
        engine: tensorrt_llm
        tensorParallelism: "4"
  storage:
    pvc:
      create: true
      size: 200Gi
      volumeAccessMode: ReadWriteMany
---
apiVersion: apps.nvidia.com/v1alpha1
kind: NIMService
metadata:
  name: mixtral
spec:
  replicas: 1
  image:
    repository: nvcr.io/nim/mistralai/mixtral-8x7b-instruct-v01
    tag: "1.8.4"
    pullSecrets: [ngc-secret]
  authSecret: ngc-api-secret
  storage:
    nimCache:
      name: mixtral
  resources:
    limits:
      nvidia.com/gpu: 4
  expose:
    service:
      type: ClusterIP
      port: 8000
