{{- if .Values.monitoring.podMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "weir.monitoringMetadata" (dict "root" . "name" "operator") | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "weir.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      # Its series about an app carry the app's namespace.
      honorLabels: true
      relabelings:
        - {action: replace, targetLabel: job, replacement: weir-operator}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "weir.monitoringMetadata" (dict "root" . "name" "apps") | nindent 2 }}
spec:
  {{- with .Values.watchNamespaces }}
  namespaceSelector: {matchNames: {{ toJson . }}}
  {{- else }}
  namespaceSelector: {any: true}
  {{- end }}
  selector: {{- include "weir.appSelector" . | nindent 4 }}
  podMetricsEndpoints:
    - port: weir
      relabelings:
        - {action: replace, targetLabel: job, replacement: weir-app}
        - {action: replace, targetLabel: app, sourceLabels: [__meta_kubernetes_pod_label_weir_dev_app]}
{{- end }}
{{- if .Values.monitoring.alerts }}
{{- $docs := .Values.monitoring.docsUrl | default "docs" | trimSuffix "/" }}
{{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- range $alerts.groups }}
{{- range .rules }}
{{- $_ := set .annotations "runbook_url" (print $docs (trimPrefix "docs" .annotations.runbook_url)) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "weir.monitoringMetadata" (dict "root" . "name" "alerts") | nindent 2 }}
spec: {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
{{- $forGrafana := dict "grafana_dashboard" "1" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "weir.monitoringMetadata" (dict "root" . "name" "dashboard" "labels" $forGrafana) | nindent 2 }}
data:
  weir.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
