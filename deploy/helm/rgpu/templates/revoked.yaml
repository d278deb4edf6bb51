# Every server's --revoked-from folder, so that a node that joins later refuses these tokens too.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rgpu.name" . }}-revoked
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rgpu.labels" . | nindent 4 }}
{{- with .Values.revokedTokens }}
data:
  {{- range uniq . }}
  {{ quote . }}: ""
  {{- end }}
{{- end }}
