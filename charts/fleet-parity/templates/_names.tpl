{{- define "parity.name" -}}
{{- ternary .Release.Name (printf "%s-fleet-parity" .Release.Name) (contains "fleet-parity" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "parity.selector" -}}
app.kubernetes.io/name: fleet-parity
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end -}}

{{- define "parity.labels" -}}
{{ include "parity.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "parity.metadata" -}}
name: {{ include "parity.name" . }}
namespace: {{ .Release.Namespace }}
labels: {{- include "parity.labels" . | nindent 2 }}
{{- end -}}

{{- define "parity.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
