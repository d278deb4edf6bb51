{{- range $namespace, $token := .Values.tokens }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "rgpu.name" $ }}-token
  namespace: {{ quote $namespace }}
  labels: {{- include "rgpu.labels" $ | nindent 4 }}
data:
  token: {{ trim $token | b64enc | quote }}
{{- end }}
