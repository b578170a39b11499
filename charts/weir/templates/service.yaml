# For scraping /metrics.
apiVersion: v1
kind: Service
metadata: {{- include "weir.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "weir.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
