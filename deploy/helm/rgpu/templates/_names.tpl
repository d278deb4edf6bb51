{{- define "rgpu.name" -}}
{{ .Release.Name }}{{ if not (contains "rgpu" .Release.Name) }}-rgpu{{ end }}
{{- end }}

{{- define "rgpu.selector" -}}
app.kubernetes.io/name: rgpu
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rgpu.labels" -}}
{{ include "rgpu.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
