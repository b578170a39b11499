# Says of each order whether it was paid within 15 minutes. Orders are keyed by their id.
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: order-payment}
spec:
  pipelines:
    - name: payments
      from: {topic: payments, valueFormat: json, timestamp: value.at}
      steps:
        - groupBy: {key: value.order, repartition: {name: payments-by-order}}
    - name: orders
      from: {topic: orders, valueFormat: json, timestamp: value.at}
      steps:
        # An order without a payment comes out once a later record shows that its time is up.
        - join:
            stream: payments
            type: Left
            within: {after: 15m, grace: 1m}
            store: paid
            value: |
              {
                "id": key,
                "total": left.total,
                "status": right == null ? "unpaid" : right.amount < left.total ? "underpaid" : "paid"
              }
      to: {topic: order-status, create: {}}
