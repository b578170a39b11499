# The input's values are numbers, one for each record. checker.rs says what each sink must hold.
kind: StreamApp
metadata:
  name: chaos
spec:
  applicationId: $NAME
  replicas: 3
  standbys: 1
  reassignAfter: 5s
  internalTopics:
    # Short, so that the brokers compact and drop tombstones within a run.
    config: {delete.retention.ms: "$TOMBSTONE_LIFE_MS", segment.ms: "$TOMBSTONE_LIFE_MS"}
  pod:
    # Frequent flushes, so that there are files to corrupt and to recover from.
    env: [{name: WEIR_FLUSH_INTERVAL, value: 3s}]
  pipelines:
    - name: input
      from: {topic: input}
    - name: copies
      from: {pipelines: [input]}
      to: {topic: copies}
    - name: counts
      from: {pipelines: [input]}
      steps:
        - count: {store: counts}
      to: {topic: counts, valueFormat: string, create: {partitions: 2}}
    - name: groups
      from: {pipelines: [input]}
      steps:
        - groupBy: {key: string(int(value) % 37)}
        - count: {store: groups}
      to: {topic: groups, valueFormat: string, create: {partitions: 2}}
    - name: windows
      from: {pipelines: [input]}
      steps:
        - count: {store: windows, window: {tumbling: {size: 10s}, grace: 1s}}
        - toStream: {}
        - map: {key: key, value: 'string(window.start) + " " + string(value)'}
      to: {topic: windows, valueFormat: string, create: {partitions: 2}}
    - name: regrouped
      from: {pipelines: [input]}
      steps:
        - groupBy: {key: string(int(value) % 37)}
        - count: {store: regrouped, window: {tumbling: {size: 10s}, grace: 1s}}
        - toStream: {}
        - map: {key: 'key + "@" + string(window.start)'}
      to: {topic: regrouped, valueFormat: string, create: {partitions: 2}}
    # A copy keeps its record's key and time, so it joins that record and no other.
    - name: echo
      from: {topic: copies}
    - name: pairs
      from: {pipelines: [input]}
      steps:
        - join:
            stream: echo
            type: Inner
            store: pairs
            within: {before: 0s, after: 0s, grace: 1h}
            value: left + " " + right
      to: {topic: pairs, valueFormat: string, create: {partitions: 2}}
    # To Avro and back, so that both a writer and a reader need the registry.
    - name: encoded
      from: {pipelines: [input]}
      steps:
        - map: {value: '{"number": int(value)}'}
      to:
        topic: encoded
        valueFormat: avro
        valueSchema: '{"type": "record", "name": "Input", "fields": [{"name": "number", "type": "long"}]}'
    - name: decoded
      from: {topic: encoded, valueFormat: avro}
      steps:
        # The fault slow-registry writes negative ones.
        - filter: value.number >= 0
        - map: {value: string(value.number)}
      to: {topic: decoded, valueFormat: string, create: {partitions: 2}}
