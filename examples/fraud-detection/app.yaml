# Raises alerts for cards that are being tested. The logic is in fraud.py.
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: fraud-detection}
spec:
  functions:
    - name: fraud
      # `scripts/images python` makes this image: Python, the SDK, and fraud.py.
      image: localhost/weir/python:dev
      command: [python3, /examples/fraud.py]
      resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 256Mi}}
  pipelines:
    - name: alerts
      from: {topic: payments, valueFormat: json, timestamp: value.at}
      onError: {action: DeadLetter, topic: bad-payments, create: {}}
      steps:
        - groupBy: {key: value.card}
        - function:
            name: fraud
            handler: detect
            stores: [{store: watches}]
            timers: {store: watch-timers}
      to: {topic: fraud-alerts, create: {}}
