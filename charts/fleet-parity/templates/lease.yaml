apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {{- include "parity.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "parity.name" . }}-lease
  namespace: {{ .Release.Namespace }}
  labels: {{- include "parity.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "parity.name" . }}]
    verbs: [get, update]
  # For a Lease that was deleted. Kubernetes cannot limit create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "parity.name" . }}-lease
  namespace: {{ .Release.Namespace }}
  labels: {{- include "parity.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "parity.name" . }}-lease}
subjects:
  - {kind: ServiceAccount, name: {{ include "parity.name" . }}, namespace: {{ .Release.Namespace }}}
