# The set is confined to the namespace nim. An overlay names the image and the source; see docs/agent.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - agent.yaml
