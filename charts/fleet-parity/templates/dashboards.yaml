{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "parity.name" $ }}-dashboard-{{ base $path | trimPrefix "fleet-parity-" | trimSuffix ".json" }}
  namespace: {{ $.Values.dashboards.namespace | default $.Release.Namespace }}
  labels: {{ merge (include "parity.labels" $ | fromYaml) $.Values.dashboards.labels | toJson }}
  annotations: {{ toJson $.Values.dashboards.annotations }}
data:
  {{ base $path }}: {{ $.Files.Get $path | fromJson | toRawJson | quote }}
{{- end }}
{{- end }}
