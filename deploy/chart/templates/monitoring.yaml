{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "nimsync.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "nimsync.labels" . | nindent 6 }}
  endpoints:
    # So that `namespace` stays the model's.
    - {port: http, path: /metrics, honorLabels: true}
{{- end }}
{{- if .Values.monitoring.alerts }}
{{- $ours := printf "job=%q" .Release.Name }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "nimsync.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    - name: nimsync
      rules:
        - alert: NimsyncHasNoLeader
          expr: absent(nimsync_leader{ {{- $ours }}} == 1)
          for: 5m
          labels: {severity: critical}
          annotations: {summary: No agent is syncing.}
        - alert: NimsyncModelFailed
          expr: nimsync_model_state{ {{- $ours }},state="failed"} == 1
          for: 5m
          labels: {severity: critical}
          annotations: {summary: A model does not serve; `nimsync status` says why.}
        - alert: NimsyncCommitFailedOrHeld
          expr: nimsync_commit_state{ {{- $ours }},state=~"failed|held"} == 1
          for: 5m
          labels: {severity: warning}
          annotations: {summary: The newest commit has failed or waits for approval; see `nimsync history`.}
        - alert: NimsyncIsBehind
          expr: nimsync_lag_seconds{ {{- $ours }}} > 3600
          labels: {severity: warning}
          annotations: {summary: The cluster has been behind Git for an hour.}
        - alert: NimsyncKeepsFailing
          expr: increase(nimsync_errors_total{ {{- $ours }}}[5m]) > 0
          for: 15m
          labels: {severity: warning}
          annotations: {summary: The agent cannot read Git or finish a pass; its log says why.}
        - alert: NimsyncFightsAnotherWriter
          expr: increase(nimsync_fights_total{ {{- $ours }}}[30m]) > 0
          labels: {severity: warning}
          annotations: {summary: Something keeps changing an object back; the Drift Events name it.}
{{- end }}
