{{- $wanted := toString .Values.serviceMonitor.enabled }}
{{- $known := .Capabilities.APIVersions.Has "monitoring.coreos.com/v1/ServiceMonitor" }}
{{- if or (eq $wanted "true") (and (eq $wanted "auto") $known) -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "rgpu.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  {{- $labels := include "rgpu.labels" . | fromYaml }}
  labels: {{- merge (dict) .Values.serviceMonitor.labels $labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rgpu.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      # The dashboard tells servers apart by `instance`, and a pod's address does not last.
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
{{- end }}
