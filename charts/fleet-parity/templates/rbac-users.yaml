{{- if and .Values.aggregateRoles (or .Values.clusterWide .Values.readCluster) }}
{{- $name := printf "%s-%s" (include "parity.name" .) .Release.Namespace }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels: {{- include "parity.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [fleetparity.dev]
    resources: [parityexperiments, parityruns, parityschedules, paritysearches, paritydevices]
    verbs: [get, list, watch]
---
# None of these roles may write a status, which holds the verdict.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels: {{- include "parity.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [fleetparity.dev]
    resources: [parityexperiments, parityruns, parityschedules, paritysearches]
    verbs: [create, update, patch, delete, deletecollection]
---
# Retiring a card forgets its Fail, and lifts its node's quarantine.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-admin
  labels: {{- include "parity.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [fleetparity.dev]
    resources: [paritydevices]
    verbs: [delete, deletecollection]
{{- end }}
