# Counts the records of each key. `make demo` kills it, and takes its volume away.
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata:
  name: crash-recovery-demo
spec:
  pipelines:
    - name: count
      from: {topic: crash-input}
      steps:
        # The name that Kafka Streams gives the store of groupByKey().count().
        - count: {store: KSTREAM-AGGREGATE-STATE-STORE-0000000001}
      to: {topic: crash-counts, create: {partitions: 2}}
  pod:
    # With a container of yours in the pod, the engine runs beside it as a native sidecar.
    containers:
      - name: printer
        image: localhost/weir/tools:dev
        command:
          - sh
          - -c
          - |
            trap exit TERM
            until kcat -C -u -q -b kafka.kafka:9092 -t crash-counts -s 'value=>q' -f '%k=%s\n'; do sleep 1; done &
            wait
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
