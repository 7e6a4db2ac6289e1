{{/* The operator's PARITY_SETTINGS. */}}
{{- define "parity.settings" -}}
{{- $runner := dict "image" (include "parity.image" .) "imagePullPolicy" .Values.image.pullPolicy "imagePullSecrets" .Values.imagePullSecrets -}}
{{- $settings := dict "runner" (merge $runner .Values.runner) -}}
{{- if not .Values.clusterWide -}}
{{- $_ := set $settings "namespace" .Release.Namespace -}}
{{- end -}}
{{- with .Values.artifacts -}}
{{- if .url -}}
{{- $_ := set $settings "artifacts" (ternary . (omit . "secretName") (not (empty .secretName))) -}}
{{- end -}}
{{- end -}}
{{- toJson $settings -}}
{{- end -}}
