{{- define "nimsync.labels" -}}
app.kubernetes.io/name: nimsync
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nimsync.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "nimsync.labels" . | nindent 2 }}
{{- end }}

{{/* Given the root, a kind, a name and a namespace: binds that role to the agent. */}}
{{- define "nimsync.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name | quote }}
subjects:
  - kind: ServiceAccount
    name: {{ .root.Release.Name | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{/* What the agent needs wherever the set has objects. */}}
{{- define "nimsync.rules" -}}
# What a commit may hold.
- apiGroups: [apps.nvidia.com]
  resources: [nimbuilds, nimcaches, nimpipelines, nimservices,
    nemocustomizers, nemodatastores, nemoentitystores, nemoevaluators, nemoguardrails]
  verbs: [get, list, watch, create, update, patch, delete]
{{- range concat .Values.rbac.kinds .Values.rbac.moreKinds }}
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: [get, list, watch, create, update, patch, delete]
{{- end }}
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
{{- end }}
