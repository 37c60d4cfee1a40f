apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - path: replicas.yaml
  # A pipeline's members are a plain list, so they are patched by position.
  - target:
      kind: NIMPipeline
      name: retrieval
    patch: |
      - {op: test, path: /spec/services/1/name, value: reranker}
      - {op: replace, path: /spec/services/1/spec/replicas, value: 0}
