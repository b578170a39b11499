# For a service that manages queries and nothing else. Bind it with a RoleBinding in the app's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ print (include "weir.qualifiedName" .) ":queries" | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
rules:
  - apiGroups: [weir.dev]
    resources: [streamqueries]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
