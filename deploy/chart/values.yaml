# Required. No image is published: build deploy/Dockerfile, and push it to a registry of yours.
image: ""
imagePullSecrets: []

# Required: the Git URL, without a password.
source: ""
# A branch, tag or commit; empty for the default branch.
ref: ""
# A folder inside the repository.
path: ""
# The set's name; empty for the path's last folder, or the repository's name.
name: ""
# More flags of `nimsync agent`, such as --interval=1m or --dry-run.
args: []
# More variables, such as https_proxy. Secrets belong under `credentials`.
env: {}

# Required, one of the two. The set is confined to these namespaces, which must exist, and the agent gets no
# cluster-wide right.
namespaces: []
# Or whoever can push may read and write every Secret of the cluster, the agent's own included.
clusterWide: false

credentials:
  # A Secret that you create in the release's namespace. It is mounted as files, so its values can be rotated.
  secret: nimsync
  # Which of these it holds: git-token, ssh-key, git-ca, forge-token, github-app-key, chat-webhook,
  # webhook-secret, age-key, allowed-signers, gpg-keys. Its key known_hosts is always used.
  keys: []

rbac:
  # The kinds that a commit may create, change and delete, beside NVIDIA's.
  kinds:
    - apiGroups: [""]
      resources: [configmaps, persistentvolumeclaims, secrets]
  # Further ones, in the same form.
  moreKinds: []

# One leads, and the others stand by.
replicas: 1
resources:
  requests: {cpu: 50m, memory: 128Mi}
  limits: {memory: 1Gi}
nodeSelector: {}
tolerations: []
affinity: {}

# The volume for the copy of the repository; an emptyDir by default. With `persistentVolumeClaim: {claimName: NAME}`,
# a new pod can enforce the last good commit while Git is down.
cache: {}

# Both need the Prometheus Operator.
monitoring:
  serviceMonitor: false
  alerts: false
  # Those by which your Prometheus selects them.
  labels: {}
