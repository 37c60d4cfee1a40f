{{- if eq (empty .Values.namespaces) (ne (toString .Values.clusterWide) "true") }}
  {{- fail "set either `namespaces` to those that a commit may write to, or `clusterWide: true` to let it write to all" }}
{{- else if has .Release.Namespace (.Values.namespaces | default list) }}
  {{- fail "`namespaces` holds the release's own, where a commit could read the agent's credentials; install it in another" }}
{{- end }}
{{- $state := printf "%s-state" .Release.Name }}
{{- $name := printf "%s:%s" .Release.Namespace .Release.Name -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "nimsync.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $state }}
  namespace: {{ quote .Release.Namespace }}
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
{{ include "nimsync.binding" (dict "root" . "kind" "Role" "name" $state "namespace" .Release.Namespace) }}
{{- range .Values.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ quote $name }}
  namespace: {{ quote . }}
rules:
  {{- include "nimsync.rules" $ | nindent 2 }}
---
{{ include "nimsync.binding" (dict "root" $ "kind" "Role" "name" $name "namespace" .) }}
{{- else }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
rules:
  {{- include "nimsync.rules" . | nindent 2 }}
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
{{ include "nimsync.binding" (dict "root" . "kind" "ClusterRole" "name" $name) }}
{{- end }}
