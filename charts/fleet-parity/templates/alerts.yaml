{{- if .Values.prometheusRule.enabled }}
{{- $all := include "parity.alerts" . | fromYaml }}
{{- range .Values.alerts.disabled }}
{{- if not (hasKey $all .) }}
{{- fail (printf "alerts.disabled: %s is not an alert; choose from %s" . (keys $all | sortAlpha | join ", ")) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "parity.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge (include "parity.labels" . | fromYaml) .Values.prometheusRule.labels | toJson }}
spec:
  groups:
    - name: fleet-parity
      rules:
        {{- range $name, $alert := $all }}
        {{- if not (has $name $.Values.alerts.disabled) }}
        - alert: {{ $name }}
          expr: {{ quote $alert.expr }}
          {{- with $alert.for }}
          for: {{ . }}
          {{- end }}
          labels: {{ merge (dict) $.Values.alerts.labels (dict "severity" $alert.severity) | toJson }}
          annotations:
            summary: {{ quote $alert.summary }}
            description: {{ quote $alert.description }}
        {{- end }}
        {{- end }}
{{- end }}
