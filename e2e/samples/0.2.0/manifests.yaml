kind: ManagedTopic
metadata: {name: users}
spec:
  topicName: $NAME-users
  partitions: 1
  config: {cleanup.policy: compact}
---
kind: ManagedTopic
metadata: {name: cards}
spec:
  topicName: $NAME-cards
  partitions: 1
  config: {cleanup.policy: compact}
---
kind: ManagedTopic
metadata: {name: events}
spec:
  topicName: $NAME-events
  partitions: 1
  retention: {time: 7d, size: 1Gi}
  roll: {time: 1h, size: 64Mi}
---
kind: ManagedTopic
metadata: {name: payments}
spec: {topicName: $NAME-payments, partitions: 1, deletionPolicy: Delete}
---
kind: StreamApp
metadata: {name: sample}
spec:
  applicationId: $NAME
  deletionPolicy: Delete
  queryable: {open: true}
  functions:
    - {name: fraud, image: "localhost/weir/python:dev", command: [python3, /examples/fraud.py]}
  pipelines:
    - {name: events, from: {topic: $NAME-events, valueFormat: json}, attachable: true}
    - {name: payments, from: {topic: $NAME-payments, idleAfter: 1m}}
    - name: users
      from: {topic: $NAME-users}
      steps: [{table: {store: users, global: true}}]
    - name: cards
      from: {topic: $NAME-cards, keyFormat: json}
      steps: [{table: {store: cards, global: true}}]
    - name: bonus
      from: {pipelines: [events]}
      steps:
        - join: {table: cards, lookup: '{"owner": key, "nr": 1}', value: right}
        - aggregate: {store: bonuses, initial: '{"sum": decimal("0.10")}', add: '{"card": value, "sum": acc.sum * 2}'}
        - map: {value: 'value.card + " bonus " + string(value.sum)'}
      to: {topic: $NAME-out}
    - name: count
      from: {pipelines: [events]}
      steps:
        - count: {store: counts}
        - map: {value: '"count " + string(value)'}
      to: {topic: $NAME-out, create: {partitions: 1}}
    - name: dedupe
      from: {pipelines: [events]}
      steps:
        - dedupe: {store: seen, by: value.id, within: 1h, perKey: true}
        - map: {value: '"new " + value.id'}
      to: {topic: $NAME-out}
    - name: tumbling
      from: {pipelines: [events]}
      steps:
        - count: {store: tumbling, window: {tumbling: {size: 1m}, grace: 2s}, emit: Final}
        - map: {key: key, value: '"tumbling " + string(value)'}
      to: {topic: $NAME-out}
    - name: sliding
      from: {pipelines: [events]}
      steps:
        - count: {store: sliding, window: {sliding: {size: 10s}}}
        - toStream: {}
        - filter: value > 2
        - map: {key: key, value: '"sliding " + string(value)'}
      to: {topic: $NAME-out}
    - name: session
      from: {pipelines: [events]}
      steps:
        - count: {store: sessions, window: {session: {gap: 30s}, grace: 2s}, emit: Final}
        - map: {key: key, value: '"session " + string(value)'}
      to: {topic: $NAME-out}
    - name: regrouped
      from: {pipelines: [events]}
      steps:
        - groupBy: {key: string(value.cents), repartition: {name: cents}}
        - count: {store: regrouped, window: {tumbling: {size: 1m}}}
        - toStream: {}
        - map: {key: key, value: '"regrouped " + string(value)'}
      to: {topic: $NAME-out}
    - name: lookup
      from: {pipelines: [events]}
      steps:
        - join: {table: users, value: '"user " + right'}
      to: {topic: $NAME-out}
    - name: paid
      from: {pipelines: [events]}
      steps:
        - join:
            stream: payments
            type: Left
            within: {before: 30s, after: 30s, grace: 2s}
            store: paid
            value: '"joined " + left.id + " " + (right == null ? "nothing" : right)'
      to: {topic: $NAME-out}
    - name: fraud
      from: {pipelines: [events]}
      steps:
        - function: {name: fraud, handler: detect, stores: [{store: watches}], timers: {store: timers}}
    - name: audit
      topology: audit
      from: {topic: $NAME-events}
      steps:
        - count: {store: audited}
        - map: {value: '"audited " + string(value)'}
      to: {topic: $NAME-audit, create: {partitions: 1}}
---
kind: StreamQuery
metadata: {name: tiny}
spec:
  from: {app: sample, pipeline: events}
  steps:
    - filter: value.cents == 1
    - map: {value: '"tiny " + value.id'}
  to: {topic: $NAME-tiny, create: {partitions: 1}}
