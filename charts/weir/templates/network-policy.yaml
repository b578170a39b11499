{{- /* Ingress only: where Kafka, the API server and the apps' other peers are is not the chart's to know. */ -}}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "weir.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "weir.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with an empty `from` would admit everyone. */}}
  {{- with .Values.networkPolicy.metricsFrom }}
  ingress:
    - ports: [{port: 8080}]
      from: {{ toJson . }}
  {{- end }}
{{- range .Values.networkPolicy.appNamespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name }}-apps
  namespace: {{ quote . }}
  labels: {{- include "weir.labels" $ | nindent 4 }}
spec:
  podSelector: {{- include "weir.appSelector" $ | nindent 4 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8080}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- include "weir.selector" $ | nindent 14 }}
        # Readers of the stores, and the app's own pods, which pass such reads on.
        - podSelector: {}
        {{- range $.Values.networkPolicy.metricsFrom }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- else if .Values.networkPolicy.appNamespaces }}
{{- fail "networkPolicy.appNamespaces has no effect without networkPolicy.enabled" }}
{{- end }}
