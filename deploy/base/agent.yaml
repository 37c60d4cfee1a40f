# Generated from deploy/chart. To renew it: INSTA_UPDATE=always cargo test --test e2e deploy
---
# Source: nimsync/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "nimsync"
  namespace: "nimsync"
  labels:
    app.kubernetes.io/name: nimsync
    app.kubernetes.io/instance: "nimsync"
---
# Source: nimsync/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "nimsync-state"
  namespace: "nimsync"
rules:
  # The set's record and reports.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
# Source: nimsync/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "nimsync:nimsync"
  namespace: "nim"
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
---
# Source: nimsync/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "nimsync-state"
  namespace: "nimsync"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "nimsync-state"
subjects:
  - kind: ServiceAccount
    name: "nimsync"
    namespace: "nimsync"
---
# Source: nimsync/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "nimsync:nimsync"
  namespace: "nim"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "nimsync:nimsync"
subjects:
  - kind: ServiceAccount
    name: "nimsync"
    namespace: "nimsync"

---
# Source: nimsync/templates/agent.yaml
apiVersion: v1
kind: Service
metadata:
  name: "nimsync"
  namespace: "nimsync"
  labels:
    app.kubernetes.io/name: nimsync
    app.kubernetes.io/instance: "nimsync"
spec:
  selector:
    app.kubernetes.io/name: nimsync
    app.kubernetes.io/instance: "nimsync"
  ports:
    - {name: http, port: 8080, targetPort: http}

---
# Source: nimsync/templates/agent.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "nimsync"
  namespace: "nimsync"
  labels:
    app.kubernetes.io/name: nimsync
    app.kubernetes.io/instance: "nimsync"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: nimsync
      app.kubernetes.io/instance: "nimsync"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nimsync
        app.kubernetes.io/instance: "nimsync"
    spec:
      serviceAccountName: "nimsync"
      # They would arrive as NIMSYNC_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: "nimsync"
          args: ["agent"]
          env:
            - name: NIMSYNC_STATE_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: HOME
              value: "/home/nimsync"
            - name: NIMSYNC_ALLOW_NAMESPACE
              value: "nim"
            - name: NIMSYNC_CACHE_DIR
              value: "/var/cache/nimsync"
            - name: NIMSYNC_LISTEN
              value: ":8080"
            - name: NIMSYNC_LOG_FORMAT
              value: "json"
            - name: NIMSYNC_SOURCE
              value: "https://git.example.com/ml/models.git"
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/nimsync}
            - {name: tmp, mountPath: /tmp}
            - {name: decrypted, mountPath: /dev/shm}
            - {name: credentials, mountPath: /etc/nimsync, readOnly: true}
            - {name: known-hosts, mountPath: /home/nimsync/.ssh, readOnly: true}
      volumes:
        - name: cache
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        # What SOPS decrypts for kustomize or helm never reaches a disk.
        - name: decrypted
          emptyDir: {medium: Memory, sizeLimit: 256Mi}
        - name: credentials
          secret:
            secretName: "nimsync"
            optional: true
            defaultMode: 0440
        - name: known-hosts
          secret:
            secretName: "nimsync"
            optional: true
            items: [{key: known_hosts, path: known_hosts}]
