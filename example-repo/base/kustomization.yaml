apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - models/llama-8b.yaml
  - models/llama-70b.yaml
  - models/mixtral.yaml
  - pipelines/retrieval.yaml
