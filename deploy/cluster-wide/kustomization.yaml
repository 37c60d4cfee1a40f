# The base with the chart's `clusterWide: true`: whoever can push may read and write every Secret of the cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - rbac.yaml
patches:
  - target: {kind: Role|RoleBinding, namespace: nim}
    patch: |
      apiVersion: rbac.authorization.k8s.io/v1
      kind: Role
      metadata: {name: any}
      $patch: delete
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: nimsync, namespace: nimsync}
      spec:
        template:
          spec:
            containers:
              - name: agent
                env:
                  - {name: NIMSYNC_ALLOW_NAMESPACE, $patch: delete}
