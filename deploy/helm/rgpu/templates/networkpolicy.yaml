{{- $readers := .Values.metricsNamespaces | default list }}
{{- if not (has "*" $readers) -}}
# Metrics need no token, and show each tenant's name and use. A node's own probes always pass.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "rgpu.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rgpu.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "rgpu.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: rgpu
    - ports:
        - port: metrics
      from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: {{ append $readers .Release.Namespace | uniq | toJson }}
{{- end }}
