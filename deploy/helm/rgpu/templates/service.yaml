apiVersion: v1
kind: Service
metadata:
  name: {{ include "rgpu.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rgpu.labels" . | nindent 4 }}
spec:
  # Its name stands for every server's address, and clients choose among them.
  clusterIP: None
  # A drained server is not ready, but its leases must still be found, and `rgpu health` must see it.
  publishNotReadyAddresses: true
  selector: {{- include "rgpu.selector" . | nindent 4 }}
  ports:
    - name: rgpu
      port: {{ .Values.port }}
    - name: metrics
      port: {{ .Values.metricsPort }}
