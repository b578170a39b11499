{{- with .Values.defaultConnection }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "weir.metadata" $ | nindent 2 }}
data:
  default-connection.json: {{ toJson . | quote }}
{{- end }}
