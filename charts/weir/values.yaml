image:
  # The images are REPOSITORY/operator:TAG and REPOSITORY/sidecar:TAG.
  repository: localhost/weir
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of pull secrets. Apps' pods name them too, so each app's namespace needs its own copy.
  pullSecrets: []

# Tells this installation's topics from those of others on the same Kafka. Defaults to the UID of
# kube-system. Set it if a rebuilt Kubernetes cluster is to take over from this one.
installation: ""

# The spec of the KafkaConnection named `default`, which the operator applies. For example:
#   defaultConnection:
#     bootstrapServers: [kafka.kafka:9092]
defaultConnection: {}

# The namespaces that the operator handles, and has rights in. They must exist. Defaults to all.
watchNamespaces: []

# Handle only objects labelled weir.dev/shard=SHARD. Without it, only objects with no such label.
shard: ""

crds:
  # Turn it off if the CRDs come from `kubectl apply -f crds/`, or from another release.
  install: true

# One replica leads; the others wait to take over.
replicas: 2

rbac:
  # Adds Weir's resources to Kubernetes' own roles view, edit and admin.
  aggregate: true

networkPolicy:
  # Closes the operator's pods to all but metricsFrom.
  enabled: false
  # NetworkPolicy peers that may reach port 8080, such as Prometheus.
  metricsFrom: []
  # Namespaces whose apps' pods are closed too, except for port 8080 to the operator, metricsFrom and
  # the namespace's own pods. They must exist.
  appNamespaces: []

monitoring:
  # PodMonitors for the operator and for all apps. They need the Prometheus Operator.
  podMonitors: false
  # A PrometheusRule with files/alerts.yaml. It needs the Prometheus Operator.
  alerts: false
  # A ConfigMap with files/dashboard.json, labelled for Grafana's sidecar.
  dashboard: false
  # For all of these, such as the label by which your Prometheus selects them.
  labels: {}
  # Where your copy of Weir's docs/ can be read. The alerts' runbook_url starts with it.
  docsUrl: docs

log:
  # A level, or a filter such as info,weir_operator=debug.
  level: info
  # JSON lines, from the operator and the apps. A change replaces the apps' pods, one at a time.
  json: false

# More flags for weir-operator, such as --lease-duration=30s.
extraArgs: []

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}

podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
