apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: shop}
spec:
  queries: {limit: 2000}
  pipelines:
    - name: orders
      from: {topic: orders, valueFormat: json}
      onError: {action: Skip}
      attachable: true
