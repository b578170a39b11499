# Sums up each account's amounts by the minute. The logic is in src/main/java/Totals.java.
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: totals}
spec:
  functions:
    - name: totals
      image: example.com/totals:1
  pipelines:
    - name: totals
      from: {topic: amounts, valueFormat: long}
      steps:
        - function:
            name: totals
            stores: [{store: totals, valueFormat: long}]
            timers: {store: flushes}
            valueFormat: long
      to: {topic: totals, create: {}}
