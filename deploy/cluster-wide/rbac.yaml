# Generated from deploy/chart. To renew it: INSTA_UPDATE=always cargo test --test e2e deploy
# Source: nimsync/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "nimsync:nimsync"
rules:
  # What a commit may hold.
  - apiGroups: [apps.nvidia.com]
    resources: [nimbuilds, nimcaches, nimpipelines, nimservices,
      nemocustomizers, nemodatastores, nemoentitystores, nemoevaluators, nemoguardrails]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: ["configmaps","persistentvolumeclaims","secrets"]
    verbs: [get, list, watch, create, update, patch, delete]
  # To stop a model where the operator cannot, and to take its weights out of their owner's reach.
  - apiGroups: [apps]
    resources: [deployments/scale]
    verbs: [patch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch, patch]
  # To tell whether a model serves, and whether it fits.
  - apiGroups: [""]
    resources: [events, pods, resourcequotas, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [list, watch]
  - apiGroups: [serving.kserve.io]
    resources: [inferenceservices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # To know the operator's version and schemas, and to notice an upgrade.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # A commit may make a namespace, and never delete one.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, update, patch]
---
# Source: nimsync/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "nimsync:nimsync"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "nimsync:nimsync"
subjects:
  - kind: ServiceAccount
    name: "nimsync"
    namespace: "nimsync"
