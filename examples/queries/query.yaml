apiVersion: weir.dev/v1alpha1
kind: StreamQuery
metadata: {name: query-8812}
spec:
  from: {app: shop, pipeline: orders}
  steps:
    - filter: value.country == "DE" && value.total > 100
    - map: {value: '{"id": value.id, "total": value.total}'}
  to: {topic: query-8812, create: {partitions: 1, retention: {time: 1d}}}
