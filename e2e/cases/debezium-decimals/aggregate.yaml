# Adds Avro decimals up from an int, in a store of JSON.
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: decimal-aggregate}
spec:
  pipelines:
    - name: sum
      from: {topic: charges, valueFormat: avro}
      steps:
        - aggregate: {store: totals, initial: 0, add: acc + value.amount}
        - map: {value: string(value)}
      to: {topic: totals}
