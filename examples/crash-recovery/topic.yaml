apiVersion: weir.dev/v1alpha1
kind: ManagedTopic
metadata:
  name: crash-input
spec:
  partitions: 2
