{{- $files := dict
  "git-token" "NIMSYNC_GIT_TOKEN_FILE" "ssh-key" "NIMSYNC_SSH_KEY_FILE" "git-ca" "NIMSYNC_GIT_CA_FILE"
  "forge-token" "NIMSYNC_FORGE_TOKEN_FILE" "webhook-secret" "NIMSYNC_WEBHOOK_SECRET_FILE" "age-key" "SOPS_AGE_KEY_FILE"
  "github-app-key" "NIMSYNC_GITHUB_APP_KEY_FILE" "chat-webhook" "NIMSYNC_CHAT_WEBHOOK_FILE"
  "allowed-signers" "NIMSYNC_ALLOWED_SIGNERS" "gpg-keys" "NIMSYNC_GPG_KEYS" }}
{{- $env := dict
  "NIMSYNC_SOURCE" (required "set `source` to the repository's URL" .Values.source)
  "NIMSYNC_REF" .Values.ref "NIMSYNC_PATH" .Values.path "NIMSYNC_NAME" .Values.name
  "NIMSYNC_ALLOW_NAMESPACE" (join "," .Values.namespaces)
  "NIMSYNC_LISTEN" ":8080" "NIMSYNC_LOG_FORMAT" "json" "NIMSYNC_CACHE_DIR" "/var/cache/nimsync" "HOME" "/home/nimsync" }}
{{- if regexMatch "://[^/@]*:[^/]*@" .Values.source }}
  {{- fail "`source` holds a password, which anyone who may read pods would see; make it the git-token of `credentials`" }}
{{- end }}
{{- range .Values.credentials.keys }}
  {{- $known := printf "credentials.keys: %s is none of %s" . (keys $files | sortAlpha | join ", ") }}
  {{- $_ := set $env (required $known (get $files .)) (printf "/etc/nimsync/%s" .) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "nimsync.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "nimsync.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nimsync.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      # They would arrive as NIMSYNC_* variables.
      enableServiceLinks: false
      {{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: {{ required "set `image` to your build of deploy/Dockerfile" .Values.image | quote }}
          args: {{ prepend .Values.args "agent" | toJson }}
          env:
            - name: NIMSYNC_STATE_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- range $name, $value := mergeOverwrite $env .Values.env }}
            {{- with $value }}
            - name: {{ $name }}
              value: {{ quote . }}
            {{- end }}
            {{- end }}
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
            {{- toYaml .Values.resources | nindent 12 }}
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
          {{- .Values.cache | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        - name: tmp
          emptyDir: {}
        # What SOPS decrypts for kustomize or helm never reaches a disk.
        - name: decrypted
          emptyDir: {medium: Memory, sizeLimit: 256Mi}
        - name: credentials
          secret:
            secretName: {{ .Values.credentials.secret | quote }}
            optional: {{ empty .Values.credentials.keys }}
            defaultMode: 0440
        - name: known-hosts
          secret:
            secretName: {{ .Values.credentials.secret | quote }}
            optional: true
            items: [{key: known_hosts, path: known_hosts}]
---
apiVersion: v1
kind: Service
metadata:
  {{- include "nimsync.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "nimsync.labels" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
