# The inputs' values are numbers. checker.rs and tables.rs say what each sink must hold, and
# edition.rs fills in what the edits change.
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
    # Tagged by the plan on both sides of a repartition. Each key stays apart, so its order holds.
    - name: tagged
      from: {pipelines: [input]}
      steps:
        - map: {value: 'value + " $TAG"'}
        - groupBy: {key: 'key + "+"', repartition: {name: $REPARTITION, partitions: 2}}
        - map: {value: 'value + " $TAG"'}
      to: {topic: tagged, valueFormat: string, create: {partitions: 2}}
    - name: rows
      from: {topic: rows}
      onError: {action: DeadLetter, topic: bad-rows, create: {partitions: 1}}
      steps:
        - map: {value: 'int(value) % 13 == 0 ? null : int(value) % 17 == 0 ? "bad" : value'}
        - table: {store: rows, valueFormat: string}
    # A row that is no number fails here.
    - name: kept
      from: {pipelines: [rows]}
      steps:
        - filter: int(value) % $FILTER != 0
      to: {topic: kept, valueFormat: string, create: {partitions: 2}}
    # Others fail here, by dividing by zero. Which ones depends on the plan.
    - name: sums
      from: {pipelines: [kept]}
      steps:
        - groupBy: {key: 'string(int(value) % $GROUPS)'}
        - aggregate:
            store: sums
            valueFormat: long
            initial: "0"
            add: acc + int(value) / (int(value) % $DIVISOR)
            subtract: acc - int(value) / (int(value) % $DIVISOR)
      to: {topic: sums, valueFormat: string, create: {partitions: 2}}
