{{- if .Values.identity.value -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "rgpu.name" . }}-identity
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rgpu.labels" . | nindent 4 }}
data:
  identity: {{ b64enc .Values.identity.value | quote }}
{{- end }}
