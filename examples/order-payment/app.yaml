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
            # Amounts come as numbers or as text. Compared as text, "100.00" would be less than "20.00".
            value: |
              {
                "id": key,
                "total": left.total,
                "status": right == null ? "unpaid"
                  : decimal(right.amount) < decimal(left.total) ? "underpaid" : "paid"
              }
      to: {topic: order-status, create: {}}
