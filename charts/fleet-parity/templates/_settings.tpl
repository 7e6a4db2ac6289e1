{{/* The operator's PARITY_SETTINGS. */}}
{{- define "parity.settings" -}}
{{- $runner := dict "image" (include "parity.image" .) "imagePullPolicy" .Values.image.pullPolicy "imagePullSecrets" .Values.imagePullSecrets -}}
{{- $lease := dict "namespace" .Release.Namespace "name" (include "parity.name" .) -}}
{{- $settings := dict "runner" (merge $runner .Values.runner) "lease" $lease "readCluster" .Values.readCluster "nodeLossSeconds" .Values.nodeLossSeconds -}}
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
