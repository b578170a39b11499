{{- /* What is not in any namespace. */ -}}
{{- define "weir.clusterRules" -}}
- apiGroups: [weir.dev]
  resources: [kafkaconnections]
  verbs: [get, list, watch]
- apiGroups: [weir.dev]
  resources: [kafkaconnections/status]
  verbs: [patch]
{{- if .Values.defaultConnection }}
- apiGroups: [weir.dev]
  resources: [kafkaconnections]
  resourceNames: [default]
  verbs: [create, patch]
{{- end }}
# No topic is released while its CRD is being deleted.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [kafkaconnections.weir.dev, managedtopics.weir.dev, streamapps.weir.dev, streamqueries.weir.dev]
  verbs: [get]
# Its UID tells this cluster from a rebuilt or cloned one.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
# Zones, and whether a node is lost.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
# Which nodes reach the volume of a pod that cannot be scheduled.
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [get]
{{- end }}

{{- /* In each namespace that holds apps or topics. It reads no Secret there. */ -}}
{{- define "weir.appRules" -}}
- apiGroups: [weir.dev]
  resources: [streamapps, streamqueries]
  verbs: [get, list, watch, patch]
- apiGroups: [weir.dev]
  resources: [managedtopics]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [weir.dev]
  resources: [streamapps/status, streamqueries/status, managedtopics/status]
  verbs: [patch]
# Setting blockOwnerDeletion in an owner reference takes this.
- apiGroups: [weir.dev]
  resources: [streamapps/finalizers]
  verbs: [update]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [services]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods, persistentvolumeclaims]
  verbs: [get, list, watch, patch, delete]
{{ include "weir.eventRules" . }}
{{- end }}

{{- define "weir.eventRules" -}}
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- end }}

{{- /* In its own namespace: the Lease, Kafka credentials, and the reaper's keep lists. */ -}}
{{- define "weir.ownRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update, patch]
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get]
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata: {{- include "weir.metadata" . | nindent 2 }}
{{- $name := include "weir.qualifiedName" . }}
{{ include "weir.role" (dict "root" . "name" $name "rules" "weir.clusterRules") }}
{{ include "weir.role" (dict "root" . "name" (include "weir.name" .) "rules" "weir.ownRules" "namespace" .Release.Namespace) }}
{{- range .Values.watchNamespaces | default (list "") }}
{{ include "weir.role" (dict "root" $ "name" (print $name ":apps") "rules" "weir.appRules" "namespace" .) }}
{{- end }}
{{- if .Values.watchNamespaces }}
{{- /* Events about a KafkaConnection, which has no namespace, go in `default`. */}}
{{ include "weir.role" (dict "root" . "name" (print $name ":events") "rules" "weir.eventRules" "namespace" "default") }}
{{- end }}
