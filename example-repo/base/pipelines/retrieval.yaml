apiVersion: apps.nvidia.com/v1alpha1
kind: NIMCache
metadata:
  name: embedder
spec:
  source:
    ngc:
      modelPuller: nvcr.io/nim/nvidia/llama-3.2-nv-embedqa-1b-v2:1.10.0
      pullSecret: ngc-secret
      authSecret: ngc-api-secret
      model:
        engine: tensorrt
        tensorParallelism: "1"
  storage:
    pvc:
      create: true
      size: 20Gi
      volumeAccessMode: ReadWriteMany
---
apiVersion: apps.nvidia.com/v1alpha1
kind: NIMCache
metadata:
  name: reranker
spec:
  source:
    ngc:
      modelPuller: nvcr.io/nim/nvidia/llama-3.2-nv-rerankqa-1b-v2:1.8.0
      pullSecret: ngc-secret
      authSecret: ngc-api-secret
      model:
        engine: tensorrt
        tensorParallelism: "1"
  storage:
    pvc:
      create: true
      size: 20Gi
      volumeAccessMode: ReadWriteMany
---
apiVersion: apps.nvidia.com/v1alpha1
kind: NIMPipeline
metadata:
  name: retrieval
spec:
  services:
    - name: embedder
      enabled: true
      spec:
        replicas: 1
        image:
          repository: nvcr.io/nim/nvidia/llama-3.2-nv-embedqa-1b-v2
          tag: "1.10.0"
          pullSecrets: [ngc-secret]
        authSecret: ngc-api-secret
        storage:
          nimCache:
            name: embedder
        resources:
          limits:
            nvidia.com/gpu: 1
        expose:
          service:
            type: ClusterIP
            port: 8000
    - name: reranker
      enabled: true
      spec:
        replicas: 1
        image:
          repository: nvcr.io/nim/nvidia/llama-3.2-nv-rerankqa-1b-v2
          tag: "1.8.0"
          pullSecrets: [ngc-secret]
        authSecret: ngc-api-secret
        storage:
          nimCache:
            name: reranker
        resources:
          limits:
            nvidia.com/gpu: 1
        expose:
          service:
            type: ClusterIP
            port: 8000
