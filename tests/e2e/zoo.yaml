# Built-in kinds, written in ways that the server defaults, respells or fills in.
apiVersion: v1
kind: ConfigMap
metadata: {name: odd.name-1, labels: {}, annotations: {empty: ""}, creationTimestamp: null}
data: {empty: "", number: "1", text: "a\n\n  b \n"}
binaryData: {bytes: AAEC}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: empty}, data: {}}
---
apiVersion: v1
kind: Secret
metadata: {name: mixed}
data: {wrapped: "aGVs\nbG8=\n"}
stringData: {plain: text, empty: ""}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, secrets: [], automountServiceAccountToken: false}
---
apiVersion: v1
kind: Service
metadata: {name: dns}
spec:
  type: NodePort
  clusterIP: ""
  selector: {app: web}
  ports:
  - {name: tcp, port: 53, nodePort: 0}
  - {name: udp, port: 53, protocol: UDP, targetPort: dns}
---
{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], storageClassName: , volumeName: "", resources: {requests: {storage: 1024Mi}}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {services: 100}}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 1024Gi}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: bare}
spec:
  tolerations: [{key: gpu, operator: Exists}]
  volumes: [{name: scratch, emptyDir: {}}]
  containers: [{name: main, image: "example.com/app:1", volumeMounts: [{name: scratch, mountPath: /tmp}]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  minReadySeconds: 0
  paused: false
  strategy: {}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {}}
    spec:
      hostNetwork: false
      nodeSelector: {}
      tolerations: []
      volumes: [{name: settings, configMap: {name: empty, defaultMode: 0644}}]
      containers:
      - name: main
        image: example.com/app:1
        args: []
        ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP, name: dns}]
        env:
        - {name: EMPTY, value: ""}
        - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        resources: {limits: {cpu: 1, memory: 0.5Gi}, requests: {cpu: 0.1}}
        readinessProbe: {httpGet: {port: 80}, initialDelaySeconds: 0}
        volumeMounts: [{name: settings, mountPath: /settings, readOnly: false}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  serviceName: headless
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec: {containers: [{name: main, image: "example.com/app:1"}]}
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nowhere}
spec:
  selector: {matchLabels: {app: nowhere}}
  template:
    metadata: {labels: {app: nowhere}}
    spec: {nodeSelector: {absent: "true"}, containers: [{name: main, image: "example.com/app:1"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "example.com/app:1"}]}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: yearly}
spec:
  schedule: "@yearly"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "example.com/app:1"}]}}}}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {maxReplicas: 2, targetCPUUtilizationPercentage: 50, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: store}
spec: {maxReplicas: 2, behavior: {scaleDown: {stabilizationWindowSeconds: 0}}, scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: store}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 0, selector: {matchLabels: {app: web}}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: web}, spec: {podSelector: {}, egress: [], ingress: [{ports: [{port: 80}]}]}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {defaultBackend: {service: {name: dns, port: {number: 53}}}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "read: all?"}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: read}
roleRef: {kind: Role, name: "read: all?"}
subjects: [{kind: User, name: someone}, {kind: ServiceAccount, name: robot, apiGroup: ""}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: UNIQUE, namespace: ignored}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}
rules: []
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: UNIQUE}, value: 0, globalDefault: false}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: UNIQUE}, provisioner: example.com/none, parameters: {}}
