# In JSON, Debezium gives a decimal as base64 of its unscaled value: big-endian, two's complement. The scale here is 2.
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: decimal-in-json}
spec:
  pipelines:
    - name: decode
      from: {topic: charges, valueFormat: json}
      steps:
        - map: {value: 'string(decimal(base64.decode(value.after.amount), 2))'}
      to: {topic: amounts}
