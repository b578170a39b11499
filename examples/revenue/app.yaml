# Sums the current orders of each shop. An order that cannot be summed counts as absent until it is corrected.
# Add a filter before the groupBy, or change its key, and the sums are computed again from the table.
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: revenue}
spec:
  pipelines:
    - name: orders
      from: {topic: orders, valueFormat: json}
      onError: {action: Skip}
      steps: [{table: {store: orders}}]
    - name: revenue
      from: {pipelines: [orders]}
      steps:
        - groupBy: {key: value.shop}
        # With doubles, taking an order out again would leave a rounding error behind.
        - aggregate:
            store: revenue
            initial: 0
            add: acc + decimal(value.total)
            subtract: acc - decimal(value.total)
      to: {topic: revenue, valueFormat: json, create: {}}
