# The chart's values for the demo.
replicas: 1
defaultConnection:
  bootstrapServers: [kafka.kafka:9092]
