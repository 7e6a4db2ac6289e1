# The image of the operator and of the runner's Jobs. Build it from the Dockerfile and push it where your nodes can pull.
image:
  repository: localhost/fleet-parity
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# These Secrets must also exist in every namespace that has experiments.
imagePullSecrets: []

# false serves the release's namespace only, with a Role in place of a ClusterRole.
clusterWide: true
# Whether the operator may read nodes, DeviceClasses and ResourceSlices, which takes a small ClusterRole even in a
# namespaced install. See docs/placement.md for what is lost without it.
readCluster: true

# How long a node must be NotReady before its experiment is ended.
nodeLossSeconds: 60

# The store for experiments that name none. The Secret is looked up in the experiment's namespace.
artifacts:
  url: ""
  secretName: ""
  instanceCredentials: false
  # A Secret with cosign.key and cosign.password, to sign each manifest with.
  signingSecretName: ""

runner:
  # No CPU limit: a throttled client would report its own delays as the server's.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  # null leaves the choice to the platform, as OpenShift needs.
  runAsUser: 65532
  # For the pods of the Jobs and of DRA's holder, such as to keep a service mesh or an autoscaler off them.
  podLabels: {}
  podAnnotations: {}
  # For workload identity. Each experiment's Jobs get a ServiceAccount of their own with these annotations.
  serviceAccountAnnotations: {}

# The rest is for the operator's own pods.
# One replica leads; the others stand by.
replicas: 2
resources:
  requests: {cpu: 50m, memory: 192Mi}
  limits: {memory: 1Gi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
