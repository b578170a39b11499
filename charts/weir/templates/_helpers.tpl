{{- define "weir.name" -}}
{{ .Release.Name }}-operator
{{- end }}

{{/* For objects outside the release's namespace, where two releases of one name would collide. */}}
{{- define "weir.qualifiedName" -}}
weir:{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end }}

{{- define "weir.selector" -}}
app.kubernetes.io/name: weir-operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "weir.labels" -}}
{{ include "weir.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}

{{- define "weir.metadata" -}}
name: {{ include "weir.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "weir.labels" . | nindent 2 }}
{{- end }}

{{/* Takes a dict of root, name and, optionally, more labels. */}}
{{- define "weir.monitoringMetadata" -}}
name: {{ .root.Release.Name }}-{{ .name }}
namespace: {{ .root.Release.Namespace | quote }}
{{- $labels := merge dict (.root.Values.monitoring.labels | default dict) (.labels | default dict) }}
labels: {{- merge (include "weir.labels" .root | fromYaml) $labels | toYaml | nindent 2 }}
{{- end }}

{{- define "weir.appSelector" -}}
matchLabels: {app.kubernetes.io/managed-by: weir}
matchExpressions: [{key: weir.dev/app, operator: Exists}]
{{- end }}

{{/* Takes the root context and the image's name. */}}
{{- define "weir.image" -}}
{{- $root := first . -}}
{{ $root.Values.image.repository }}/{{ last . }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}
{{- end }}

{{/*
A role with its binding to the operator. Takes a dict of root, name, rules (the name of a template)
and namespace. Without a namespace it holds in the whole cluster.
*/}}
{{- define "weir.role" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- $metadata := dict "name" .name "labels" (include "weir.labels" .root | fromYaml) -}}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- include .rules .root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "weir.name" .root }}, namespace: {{ .root.Release.Namespace | quote }}}
{{- end }}
