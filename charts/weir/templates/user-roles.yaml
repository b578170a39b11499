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
{{- if .Values.rbac.aggregate }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ print (include "weir.qualifiedName" .) ":view" | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [weir.dev]
    resources: [streamapps, streamapps/scale, streamqueries, managedtopics, kafkaconnections]
    verbs: [get, list, watch]
---
# Connections stay with the cluster's admins, since they say who may own which topics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ print (include "weir.qualifiedName" .) ":edit" | quote }}
  labels: {{- include "weir.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [weir.dev]
    resources: [streamapps, streamapps/scale, streamqueries, managedtopics]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
