# The chart's values for the demo.
defaultConnection:
  bootstrapServers: [kafka.kafka:9092]
