# A topic to keep: deleting the resource leaves it in Kafka.
apiVersion: weir.dev/v1alpha1
kind: ManagedTopic
metadata: {name: orders}
spec:
  partitions: 8
  retention: {time: 7d, size: 10Gi}
  roll: {time: 6h, size: 256Mi}
  config: {compression.type: zstd}
---
# A topic for one query: it goes once its resource is deleted and nobody has used it for the grace period.
apiVersion: weir.dev/v1alpha1
kind: ManagedTopic
metadata: {name: report-8812}
spec:
  partitions: 1
  retention: {time: 1h}
  roll: {time: 10m}
  deletionPolicy: Delete
