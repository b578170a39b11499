{{- if .Values.crds.install }}
# Generated from crds/src by `cargo run -p weir-crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: streamapps.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: StreamApp
    plural: streamapps
    shortNames:
    - sapp
    singular: streamapp
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.readyReplicas
      name: Pods
      type: integer
    - jsonPath: .status.tasks.total
      name: Tasks
      type: integer
    - jsonPath: .status.tasks.running
      name: Running
      type: integer
    - jsonPath: .status.lag
      name: Lag
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A stream processing application: its pipelines run exactly once, in pods that Weir manages."
        properties:
          spec:
            description: "A stream processing application: its pipelines run exactly once, in pods that Weir manages."
            properties:
              applicationId:
                description: |-
                  Names the consumer group and prefixes the internal topics. Defaults to metadata.name, and
                  cannot be changed.
                maxLength: 200
                minLength: 1
                nullable: true
                pattern: ^[a-zA-Z0-9][a-zA-Z0-9._-]*$
                type: string
                x-kubernetes-validations:
                - message: applicationId cannot be changed
                  rule: self == oldSelf
              commitInterval:
                description: How often outputs, state and offsets are committed together. Defaults to 100ms.
                maxLength: 64
                minLength: 2
                nullable: true
                pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                type: string
              connection:
                default: default
                description: >-
                  The KafkaConnection of the cluster that holds the inputs and the state. It
                  cannot be changed.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: connection cannot be changed
                  rule: self == oldSelf
              credentials:
                description: >-
                  The pods' login for each connection that needs one, from Secrets in the app's
                  namespace.
                items:
                  description: >-
                    At most one of plain, scramSha256, scramSha512 and oauth. mtls may stand alone
                    or beside one of them.
                  properties:
                    connection:
                      default: default
                      description: The KafkaConnection that this login is for.
                      type: string
                    mtls:
                      description: A client certificate. It needs tls on the connection.
                      nullable: true
                      properties:
                        cert:
                          default: tls.crt
                          description: The Secret's key for the PEM certificate, with any intermediates after it.
                          type: string
                        key:
                          default: tls.key
                          description: The Secret's key for the unencrypted PEM private key.
                          type: string
                        secret:
                          description: Name of the Secret that holds the certificate and its key.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - secret
                      type: object
                    oauth:
                      description: SASL OAUTHBEARER, with tokens from OAuth's client credentials grant.
                      nullable: true
                      properties:
                        ca:
                          description: PEM certificates to trust at the token endpoint. Defaults to the system's.
                          nullable: true
                          properties:
                            key:
                              description: Key within the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                            secret:
                              description: Name of the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - secret
                          type: object
                        clientId:
                          description: The client to log in as.
                          minLength: 1
                          type: string
                        clientSecret:
                          description: Where the client's secret is.
                          properties:
                            key:
                              description: Key within the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                            secret:
                              description: Name of the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - secret
                          type: object
                        scope:
                          description: The scopes to ask for, with spaces between them.
                          nullable: true
                          type: string
                        tokenUrl:
                          description: The identity provider's token endpoint.
                          pattern: ^https?://[^@\s]+$
                          type: string
                      required:
                      - clientId
                      - clientSecret
                      - tokenUrl
                      type: object
                    plain:
                      description: SASL PLAIN. It needs tls or allowCleartextPasswords on the connection.
                      nullable: true
                      properties:
                        password:
                          description: Where the password is. A final line break is ignored.
                          properties:
                            key:
                              description: Key within the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                            secret:
                              description: Name of the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - secret
                          type: object
                        username:
                          description: The user to log in as.
                          minLength: 1
                          type: string
                      required:
                      - password
                      - username
                      type: object
                    schemaRegistry:
                      description: >-
                        HTTP basic authentication at the connection's schema registry, which only apps
                        call.
                      nullable: true
                      properties:
                        password:
                          description: Where the password is. A final line break is ignored.
                          properties:
                            key:
                              description: Key within the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                            secret:
                              description: Name of the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - secret
                          type: object
                        username:
                          description: The user to log in as.
                          minLength: 1
                          type: string
                      required:
                      - password
                      - username
                      type: object
                    scramSha256:
                      description: SASL SCRAM-SHA-256.
                      nullable: true
                      properties:
                        password:
                          description: Where the password is. A final line break is ignored.
                          properties:
                            key:
                              description: Key within the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                            secret:
                              description: Name of the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - secret
                          type: object
                        username:
                          description: The user to log in as.
                          minLength: 1
                          type: string
                      required:
                      - password
                      - username
                      type: object
                    scramSha512:
                      description: SASL SCRAM-SHA-512.
                      nullable: true
                      properties:
                        password:
                          description: Where the password is. A final line break is ignored.
                          properties:
                            key:
                              description: Key within the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                            secret:
                              description: Name of the Secret.
                              maxLength: 253
                              minLength: 1
                              type: string
                          required:
                          - key
                          - secret
                          type: object
                        username:
                          description: The user to log in as.
                          minLength: 1
                          type: string
                      required:
                      - password
                      - username
                      type: object
                  type: object
                maxItems: 16
                type: array
              deletionPolicy:
                default: Retain
                description: |-
                  What deleting this resource does to the topics, offsets and volumes that the app made: Retain
                  (the default) keeps them, so that applying it again goes on where it stopped. Delete removes them.
                enum:
                - Retain
                - Delete
                type: string
              functions:
                description: >-
                  Containers of your own code, which function steps call. A change replaces the
                  pods one at a time.
                items:
                  properties:
                    args:
                      description: As in a container.
                      items:
                        type: string
                      type: array
                    command:
                      description: As in a container.
                      items:
                        type: string
                      type: array
                    env:
                      description: As in a container.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    envFrom:
                      description: As in a container.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    image:
                      description: >-
                        An image that serves Weir's function protocol at the address in
                        WEIR_FUNCTION_ADDRESS.
                      minLength: 1
                      type: string
                    imagePullPolicy:
                      description: As in a container.
                      enum:
                      - Always
                      - IfNotPresent
                      - Never
                      - null
                      nullable: true
                      type: string
                    livenessProbe:
                      description: As in a container. Without one, a function that hangs is not restarted.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: Steps call the function by this name, which its container has too.
                      maxLength: 40
                      minLength: 1
                      pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    resources:
                      description: As in a container.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    securityContext:
                      description: |-
                        Fields of the container's security context, on top of Weir's, which meet the restricted Pod
                        Security Standard.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    timeout:
                      description: |-
                        How long one call may take before the task gives it up and tries again. Defaults to 30s.
                        A change restarts no pod.
                      maxLength: 64
                      minLength: 2
                      nullable: true
                      pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                      type: string
                    volumeMounts:
                      description: As in a container. The volumes are those of pod.volumes.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                  required:
                  - image
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              internalTopics:
                default:
                  adopt: false
                description: Settings of the changelog, repartition and control topics.
                properties:
                  adopt:
                    default: false
                    description: |-
                      Takes over the topics and offsets of a stopped Kafka Streams application, or of a
                      `weir-sidecar run -f`, that has this application id.
                    type: boolean
                  config:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: Kafka topic configs. Those that a kind of internal topic needs win over them.
                    type: object
                  replicationFactor:
                    description: Defaults to the connection's. A given number applies when a topic is made.
                    format: uint32
                    maximum: 32767.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
              pipelines:
                description: What the app computes. A change reaches the running pods, and restarts none.
                items:
                  properties:
                    attachable:
                      description: |-
                        Lets StreamQuery objects read the pipeline's results. Its tasks then keep a small store of the
                        queries' starting offsets and counts.
                      type: boolean
                    from:
                      description: A topic, or other pipelines.
                      properties:
                        idleAfter:
                          description: |-
                            A partition that has had nothing to read for this long no longer holds back the stream time of the
                            steps that it feeds. Of pipelines that read one topic, the longest counts. Defaults to 10s.
                          maxLength: 64
                          minLength: 2
                          nullable: true
                          pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                          type: string
                        keyFormat:
                          description: How the topic's keys are encoded. Defaults to string.
                          enum:
                          - string
                          - long
                          - int
                          - double
                          - bytes
                          - json
                          - avro
                          - null
                          nullable: true
                          type: string
                        keySchema:
                          description: The Avro schema to read keys as, whatever they were written with, as JSON text.
                          nullable: true
                          type: string
                        keys:
                          description: |-
                            For producers that do not agree on a key's partition or spelling. Repartition brings equal keys
                            together through an internal topic. Trust takes keys by their bytes, where they are, and checks
                            nothing. Without it, a task halts when it finds that equal keys would not meet.
                          enum:
                          - Repartition
                          - Trust
                          - null
                          nullable: true
                          type: string
                        maxAhead:
                          description: |-
                            A record whose time is further ahead of the wall clock than this goes to onError. Defaults to no
                            limit. No record moves stream time past the wall clock.
                          maxLength: 64
                          minLength: 2
                          nullable: true
                          pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                          type: string
                        pipelines:
                          description: The pipelines whose results to read. Several are merged.
                          items:
                            type: string
                          maxItems: 256
                          minItems: 1
                          type: array
                        start:
                          description: >-
                            Where to begin when the app has never read the topic. Defaults to the earliest
                            record.
                          nullable: true
                          properties:
                            position:
                              description: The start or the end of the topic.
                              enum:
                              - earliest
                              - latest
                              - null
                              nullable: true
                              type: string
                            time:
                              description: The first record at or after this time, in RFC 3339.
                              format: date-time
                              nullable: true
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: give exactly one of position and time
                            rule: has(self.position) != has(self.time)
                        timestamp:
                          description: |-
                            An expression for the record's time, as a number since the epoch or RFC 3339 text. Defaults to
                            Kafka's timestamp. A tombstone keeps that, and then moves no stream time.
                          x-kubernetes-preserve-unknown-fields: true
                        timestampUnit:
                          description: |-
                            The unit of a number that timestamp gives. Without it a number is in ms, and one that is plainly
                            in another unit goes to onError.
                          enum:
                          - s
                          - ms
                          - us
                          - ns
                          - null
                          nullable: true
                          type: string
                        topic:
                          description: The topic to read. Pipelines that name the same topic share one read of it.
                          maxLength: 249
                          minLength: 1
                          nullable: true
                          pattern: ^[a-zA-Z0-9._-]+$
                          type: string
                        valueFormat:
                          description: How the topic's values are encoded. Defaults to string.
                          enum:
                          - string
                          - long
                          - int
                          - double
                          - bytes
                          - json
                          - avro
                          - null
                          nullable: true
                          type: string
                        valueSchema:
                          description: |-
                            The Avro schema to read values as, whatever they were written with, as JSON text. Expressions are
                            checked against it when the plan is made. Without it, each value has the fields of its own schema.
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: give exactly one of topic and pipelines
                        rule: has(self.topic) != has(self.pipelines)
                    name:
                      description: Unique within the app. Other pipelines read this one by it.
                      maxLength: 249
                      minLength: 1
                      pattern: ^[a-zA-Z0-9._-]+$
                      type: string
                    onError:
                      description: |-
                        What happens to a record that cannot be decoded, evaluated or written. Defaults to that of the
                        first pipeline that this one reads, or else to Stop. DeadLetter needs a topic.
                      nullable: true
                      properties:
                        action:
                          description: |-
                            Stop halts the task at the record. Skip drops the record and counts it. DeadLetter writes it to
                            topic, with its source and the cause in headers.
                          enum:
                          - Stop
                          - Skip
                          - DeadLetter
                          type: string
                        create:
                          description: Makes the topic, which the app then owns. Without it, the topic must exist.
                          nullable: true
                          properties:
                            config:
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                              description: Kafka topic configs.
                              type: object
                            partitions:
                              description: Defaults to the connection's.
                              format: uint32
                              maximum: 100000.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            replicationFactor:
                              description: Defaults to the connection's.
                              format: uint32
                              maximum: 32767.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            retention:
                              description: How long, and how much, the topic keeps.
                              nullable: true
                              properties:
                                size:
                                  description: >-
                                    How much each partition keeps, such as 10Gi, or forever. By default the
                                    broker's, or forever if time is.
                                  minimum: 0.0
                                  nullable: true
                                  pattern: >-
                                    ^(forever|([0-9]{1,18}|[0-9]{1,12}(\.[0-9]{1,9})?(k|Ki|Mi?)|[0-9]{1,6}(\.[0-9]{1,9})?[GT]i?|[0-9]{1,3}(\.[0-9]{1,9})?Pi?))$
                                  x-kubernetes-int-or-string: true
                                time:
                                  description: How long records are kept, such as 7d, or forever. By default the broker's.
                                  maxLength: 64
                                  minLength: 2
                                  nullable: true
                                  pattern: >-
                                    ^(forever|([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?)$
                                  type: string
                              type: object
                            roll:
                              description: When the broker starts a new segment.
                              nullable: true
                              properties:
                                size:
                                  description: The largest size of one segment, such as 256Mi. By default the broker's.
                                  minimum: 0.0
                                  nullable: true
                                  pattern: >-
                                    ^([0-9]{1,18}|[0-9]{1,12}(\.[0-9]{1,9})?(k|Ki|Mi?)|[0-9]{1,6}(\.[0-9]{1,9})?[GT]i?|[0-9]{1,3}(\.[0-9]{1,9})?Pi?)$
                                  x-kubernetes-int-or-string: true
                                time:
                                  description: The longest time that one segment spans, such as 1h. By default the broker's.
                                  maxLength: 64
                                  minLength: 2
                                  nullable: true
                                  pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                  type: string
                              type: object
                          type: object
                        topic:
                          description: The topic for dead letters.
                          maxLength: 249
                          minLength: 1
                          nullable: true
                          pattern: ^[a-zA-Z0-9._-]+$
                          type: string
                      required:
                      - action
                      type: object
                      x-kubernetes-validations:
                      - message: DeadLetter needs a topic
                        rule: has(self.topic) || self.action != 'DeadLetter'
                      - message: only DeadLetter takes a topic
                        rule: "!has(self.topic) || self.action == 'DeadLetter'"
                    onLate:
                      description: |-
                        What happens to a record that comes after its windows have closed, or too late for a join. Defaults
                        to that of the first pipeline that this one reads, or else to DeadLetter. Without a topic that is
                        APP-late, which the app makes.
                      nullable: true
                      properties:
                        action:
                          description: |-
                            Stop halts the task at the record. Skip drops the record and counts it. DeadLetter writes it to
                            topic, with its source and the cause in headers.
                          enum:
                          - Stop
                          - Skip
                          - DeadLetter
                          type: string
                        create:
                          description: Makes the topic, which the app then owns. Without it, the topic must exist.
                          nullable: true
                          properties:
                            config:
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                              description: Kafka topic configs.
                              type: object
                            partitions:
                              description: Defaults to the connection's.
                              format: uint32
                              maximum: 100000.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            replicationFactor:
                              description: Defaults to the connection's.
                              format: uint32
                              maximum: 32767.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            retention:
                              description: How long, and how much, the topic keeps.
                              nullable: true
                              properties:
                                size:
                                  description: >-
                                    How much each partition keeps, such as 10Gi, or forever. By default the
                                    broker's, or forever if time is.
                                  minimum: 0.0
                                  nullable: true
                                  pattern: >-
                                    ^(forever|([0-9]{1,18}|[0-9]{1,12}(\.[0-9]{1,9})?(k|Ki|Mi?)|[0-9]{1,6}(\.[0-9]{1,9})?[GT]i?|[0-9]{1,3}(\.[0-9]{1,9})?Pi?))$
                                  x-kubernetes-int-or-string: true
                                time:
                                  description: How long records are kept, such as 7d, or forever. By default the broker's.
                                  maxLength: 64
                                  minLength: 2
                                  nullable: true
                                  pattern: >-
                                    ^(forever|([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?)$
                                  type: string
                              type: object
                            roll:
                              description: When the broker starts a new segment.
                              nullable: true
                              properties:
                                size:
                                  description: The largest size of one segment, such as 256Mi. By default the broker's.
                                  minimum: 0.0
                                  nullable: true
                                  pattern: >-
                                    ^([0-9]{1,18}|[0-9]{1,12}(\.[0-9]{1,9})?(k|Ki|Mi?)|[0-9]{1,6}(\.[0-9]{1,9})?[GT]i?|[0-9]{1,3}(\.[0-9]{1,9})?Pi?)$
                                  x-kubernetes-int-or-string: true
                                time:
                                  description: The longest time that one segment spans, such as 1h. By default the broker's.
                                  maxLength: 64
                                  minLength: 2
                                  nullable: true
                                  pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                  type: string
                              type: object
                          type: object
                        topic:
                          description: The topic for dead letters.
                          maxLength: 249
                          minLength: 1
                          nullable: true
                          pattern: ^[a-zA-Z0-9._-]+$
                          type: string
                      required:
                      - action
                      type: object
                      x-kubernetes-validations:
                      - message: only DeadLetter takes a topic
                        rule: "!has(self.topic) || self.action == 'DeadLetter'"
                    steps:
                      description: What happens to each record, in order. Each entry holds one step.
                      items:
                        oneOf:
                        - required:
                          - filter
                        - required:
                          - map
                        - required:
                          - flatMap
                        - required:
                          - groupBy
                        - required:
                          - count
                        - required:
                          - reduce
                        - required:
                          - aggregate
                        - required:
                          - dedupe
                        - required:
                          - table
                        - required:
                          - join
                        - required:
                          - toStream
                        - required:
                          - function
                        properties:
                          aggregate:
                            description: Folds the values of each key into an initial one.
                            properties:
                              add:
                                description: An expression for the new result, from acc and value. Null deletes the key.
                                x-kubernetes-preserve-unknown-fields: true
                              emit:
                                description: |-
                                  Which results go on: Every update (the default), the Latest of each key in a commit, or the
                                  Final one of each window, when it closes.
                                enum:
                                - Every
                                - Latest
                                - Final
                                - null
                                nullable: true
                                type: string
                              initial:
                                description: An expression for the result before the first record.
                                x-kubernetes-preserve-unknown-fields: true
                              merge:
                                description: "For sessions: an expression that combines two results, left (the earlier) and right."
                                x-kubernetes-preserve-unknown-fields: true
                              store:
                                description: "Names the store, and its changelog topic: APPLICATION_ID-STORE-changelog."
                                maxLength: 249
                                minLength: 1
                                pattern: ^[a-zA-Z0-9._-]+$
                                type: string
                              subtract:
                                description: "For a regrouped table: an expression that takes a row's old value out of acc."
                                x-kubernetes-preserve-unknown-fields: true
                              ttl:
                                description: >-
                                  Deletes a key that has had no update for this long, in stream time. Defaults to
                                  never.
                                maxLength: 64
                                minLength: 2
                                nullable: true
                                pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                type: string
                              valueFormat:
                                description: >-
                                  How results are stored. Defaults to what the expressions give, or to json where
                                  that is not known.
                                enum:
                                - string
                                - long
                                - int
                                - double
                                - bytes
                                - json
                                - avro
                                - null
                                nullable: true
                                type: string
                              valueSchema:
                                description: >-
                                  The Avro schema to write values with, as JSON text. Defaults to the latest of
                                  the topic's subject.
                                nullable: true
                                type: string
                              window:
                                description: Aggregates each window of time apart.
                                nullable: true
                                properties:
                                  closeAfterIdle:
                                    description: |-
                                      With emit: Final, lets stream time follow the wall clock once the input is drained and has been
                                      idle for this long. Defaults to never, so that only a later record closes a window.
                                    maxLength: 64
                                    minLength: 2
                                    nullable: true
                                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                    type: string
                                  finalStore:
                                    description: "With emit: Final, names the store of results that wait. Defaults to STORE-final-store."
                                    maxLength: 249
                                    minLength: 1
                                    nullable: true
                                    pattern: ^[a-zA-Z0-9._-]+$
                                    type: string
                                  grace:
                                    description: |-
                                      How long a window still takes records after its end, in stream time. Defaults to 24h, but emit: Final
                                      requires it. It can be changed without a reset, and windows that have closed stay closed.
                                    maxLength: 64
                                    minLength: 2
                                    nullable: true
                                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                    type: string
                                  hopping:
                                    description: Windows that start at a fixed interval, and overlap.
                                    nullable: true
                                    properties:
                                      advance:
                                        description: The time between the starts of two windows. At most size.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                      size:
                                        description: The length of a window.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                    required:
                                    - advance
                                    - size
                                    type: object
                                  session:
                                    description: A window lasts until its key has been silent for a while.
                                    nullable: true
                                    properties:
                                      gap:
                                        description: Records that are at most this far apart share a session.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                    required:
                                    - gap
                                    type: object
                                  sliding:
                                    description: One window for each set of a key's records that lie within size of each other.
                                    nullable: true
                                    properties:
                                      size:
                                        description: The length of a window.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                    required:
                                    - size
                                    type: object
                                  tumbling:
                                    description: Windows that follow each other without overlap.
                                    nullable: true
                                    properties:
                                      size:
                                        description: The length of a window.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                    required:
                                    - size
                                    type: object
                                type: object
                                x-kubernetes-validations:
                                - message: give exactly one of tumbling, hopping, sliding and session
                                  rule: "[has(self.tumbling), has(self.hopping), has(self.sliding), has(self.session)].exists_one(set, set)"
                            required:
                            - add
                            - initial
                            - store
                            type: object
                          count:
                            description: Counts the records of each key.
                            properties:
                              emit:
                                description: |-
                                  Which results go on: Every update (the default), the Latest of each key in a commit, or the
                                  Final one of each window, when it closes.
                                enum:
                                - Every
                                - Latest
                                - Final
                                - null
                                nullable: true
                                type: string
                              store:
                                description: "Names the store, and its changelog topic: APPLICATION_ID-STORE-changelog."
                                maxLength: 249
                                minLength: 1
                                pattern: ^[a-zA-Z0-9._-]+$
                                type: string
                              ttl:
                                description: >-
                                  Deletes a key that has had no update for this long, in stream time. Defaults to
                                  never.
                                maxLength: 64
                                minLength: 2
                                nullable: true
                                pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                type: string
                              window:
                                description: Aggregates each window of time apart.
                                nullable: true
                                properties:
                                  closeAfterIdle:
                                    description: |-
                                      With emit: Final, lets stream time follow the wall clock once the input is drained and has been
                                      idle for this long. Defaults to never, so that only a later record closes a window.
                                    maxLength: 64
                                    minLength: 2
                                    nullable: true
                                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                    type: string
                                  finalStore:
                                    description: "With emit: Final, names the store of results that wait. Defaults to STORE-final-store."
                                    maxLength: 249
                                    minLength: 1
                                    nullable: true
                                    pattern: ^[a-zA-Z0-9._-]+$
                                    type: string
                                  grace:
                                    description: |-
                                      How long a window still takes records after its end, in stream time. Defaults to 24h, but emit: Final
                                      requires it. It can be changed without a reset, and windows that have closed stay closed.
                                    maxLength: 64
                                    minLength: 2
                                    nullable: true
                                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                    type: string
                                  hopping:
                                    description: Windows that start at a fixed interval, and overlap.
                                    nullable: true
                                    properties:
                                      advance:
                                        description: The time between the starts of two windows. At most size.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                      size:
                                        description: The length of a window.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                    required:
                                    - advance
                                    - size
                                    type: object
                                  session:
                                    description: A window lasts until its key has been silent for a while.
                                    nullable: true
                                    properties:
                                      gap:
                                        description: Records that are at most this far apart share a session.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                    required:
                                    - gap
                                    type: object
                                  sliding:
                                    description: One window for each set of a key's records that lie within size of each other.
                                    nullable: true
                                    properties:
                                      size:
                                        description: The length of a window.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                    required:
                                    - size
                                    type: object
                                  tumbling:
                                    description: Windows that follow each other without overlap.
                                    nullable: true
                                    properties:
                                      size:
                                        description: The length of a window.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                    required:
                                    - size
                                    type: object
                                type: object
                                x-kubernetes-validations:
                                - message: give exactly one of tumbling, hopping, sliding and session
                                  rule: "[has(self.tumbling), has(self.hopping), has(self.sliding), has(self.session)].exists_one(set, set)"
                            required:
                            - store
                            type: object
                          dedupe:
                            description: Drops a record that repeats an earlier one.
                            properties:
                              by:
                                description: |-
                                  An expression for what makes two records the same. Defaults to the key. A record for which it is
                                  null is never dropped.
                                x-kubernetes-preserve-unknown-fields: true
                              perKey:
                                default: false
                                description: >-
                                  Compares a record only with those of its own key. That needs no repartition,
                                  and keeps their order.
                                type: boolean
                              store:
                                description: "Names the store, and its changelog topic: APPLICATION_ID-STORE-changelog."
                                maxLength: 249
                                minLength: 1
                                pattern: ^[a-zA-Z0-9._-]+$
                                type: string
                              within:
                                description: >-
                                  A record is dropped when its time is at most this far from that of one that was
                                  let through.
                                maxLength: 64
                                minLength: 2
                                pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                type: string
                            required:
                            - store
                            - within
                            type: object
                          filter:
                            description: >-
                              Keeps the records for which this expression is true. In a table, the other rows
                              are deleted.
                            x-kubernetes-preserve-unknown-fields: true
                          flatMap:
                            description: Makes one record for each item of a list.
                            properties:
                              items:
                                description: An expression for a list. Null makes no record.
                                x-kubernetes-preserve-unknown-fields: true
                              key:
                                description: An expression for each record's key, which sees item. Defaults to the old key.
                                x-kubernetes-preserve-unknown-fields: true
                              value:
                                description: An expression for each record's value, which sees item. Defaults to the item.
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - items
                            type: object
                          function:
                            description: Hands each record to your own code, with the state of its key.
                            properties:
                              handler:
                                description: >-
                                  Which of the function's handlers gets the records. Defaults to the function's
                                  name.
                                maxLength: 249
                                minLength: 1
                                nullable: true
                                pattern: ^[a-zA-Z0-9._-]+$
                                type: string
                              keyFormat:
                                description: |-
                                  Lets the handler give its outputs new keys, in this format; a later step that goes by key then
                                  repartitions. Without it, an output has the key of its record. It cannot be avro.
                                enum:
                                - string
                                - long
                                - int
                                - double
                                - bytes
                                - json
                                - avro
                                - null
                                nullable: true
                                type: string
                              name:
                                description: One of spec.functions.
                                maxLength: 40
                                minLength: 1
                                pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                                type: string
                              stores:
                                description: The handler's state. Each store holds one value for each key.
                                items:
                                  properties:
                                    store:
                                      description: "Names the store, and its changelog topic: APPLICATION_ID-STORE-changelog."
                                      maxLength: 249
                                      minLength: 1
                                      pattern: ^[a-zA-Z0-9._-]+$
                                      type: string
                                    valueFormat:
                                      description: How values are stored. Defaults to json. It cannot be avro.
                                      enum:
                                      - string
                                      - long
                                      - int
                                      - double
                                      - bytes
                                      - json
                                      - avro
                                      - null
                                      nullable: true
                                      type: string
                                  required:
                                  - store
                                  type: object
                                maxItems: 16
                                type: array
                              timers:
                                description: Lets the handler set timers.
                                nullable: true
                                properties:
                                  store:
                                    description: "Names the store of the timers, and its changelog topic: APPLICATION_ID-STORE-changelog."
                                    maxLength: 249
                                    minLength: 1
                                    pattern: ^[a-zA-Z0-9._-]+$
                                    type: string
                                required:
                                - store
                                type: object
                              valueFormat:
                                description: The format of the outputs' values. Defaults to json. It cannot be avro.
                                enum:
                                - string
                                - long
                                - int
                                - double
                                - bytes
                                - json
                                - avro
                                - null
                                nullable: true
                                type: string
                            required:
                            - name
                            type: object
                          groupBy:
                            description: Sets the key that the next aggregate or join goes by.
                            properties:
                              key:
                                description: An expression for the new key.
                                x-kubernetes-preserve-unknown-fields: true
                              repartition:
                                description: The topic that brings the records of each new key together.
                                nullable: true
                                properties:
                                  keyFormat:
                                    description: |-
                                      How keys are encoded, here and in the stores that follow. Defaults to what the expression gives,
                                      or to string where that is not known.
                                    enum:
                                    - string
                                    - long
                                    - int
                                    - double
                                    - bytes
                                    - json
                                    - avro
                                    - null
                                    nullable: true
                                    type: string
                                  keySchema:
                                    description: >-
                                      The Avro schema to write keys with, as JSON text. Defaults to the latest of the
                                      topic's subject.
                                    nullable: true
                                    type: string
                                  name:
                                    description: "Names the topic: APPLICATION_ID-NAME-repartition. Defaults to the next step's store."
                                    maxLength: 249
                                    minLength: 1
                                    nullable: true
                                    pattern: ^[a-zA-Z0-9._-]+$
                                    type: string
                                  partitions:
                                    description: >-
                                      Defaults to the count of the topics that it is joined with, or else of those
                                      that feed it.
                                    format: uint32
                                    maximum: 100000.0
                                    minimum: 1.0
                                    nullable: true
                                    type: integer
                                  valueFormat:
                                    description: How values are encoded. Defaults to the format that they have.
                                    enum:
                                    - string
                                    - long
                                    - int
                                    - double
                                    - bytes
                                    - json
                                    - avro
                                    - null
                                    nullable: true
                                    type: string
                                  valueSchema:
                                    description: >-
                                      The Avro schema to write values with, as JSON text. Defaults to the latest of
                                      the topic's subject.
                                    nullable: true
                                    type: string
                                type: object
                              value:
                                description: >-
                                  An expression for the new value. A small one makes the repartition cheaper.
                                  Defaults to the old one.
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - key
                            type: object
                          join:
                            description: Joins with a table, or with another stream within a window.
                            properties:
                              lookup:
                                description: "For a global table: an expression for the key to look up. Defaults to the record's key."
                                x-kubernetes-preserve-unknown-fields: true
                              store:
                                description: "For a stream: the start of the names of the stores that hold both sides."
                                maxLength: 249
                                minLength: 1
                                nullable: true
                                pattern: ^[a-zA-Z0-9._-]+$
                                type: string
                              storeNames:
                                description: "For a stream: the stores' whole names, to take over a Kafka Streams join that named none."
                                nullable: true
                                properties:
                                  left:
                                    description: Holds this pipeline's records.
                                    maxLength: 249
                                    minLength: 1
                                    pattern: ^[a-zA-Z0-9._-]+$
                                    type: string
                                  right:
                                    description: Holds the other pipeline's records.
                                    maxLength: 249
                                    minLength: 1
                                    pattern: ^[a-zA-Z0-9._-]+$
                                    type: string
                                  unmatched:
                                    description: Holds the records of a Left or Outer join that wait for a match.
                                    maxLength: 249
                                    minLength: 1
                                    nullable: true
                                    pattern: ^[a-zA-Z0-9._-]+$
                                    type: string
                                required:
                                - left
                                - right
                                type: object
                              stream:
                                description: The pipeline to join with, within a window.
                                maxLength: 249
                                minLength: 1
                                nullable: true
                                pattern: ^[a-zA-Z0-9._-]+$
                                type: string
                              table:
                                description: The store of the table to join with.
                                maxLength: 249
                                minLength: 1
                                nullable: true
                                pattern: ^[a-zA-Z0-9._-]+$
                                type: string
                              type:
                                default: Inner
                                description: |-
                                  Inner (the default) gives matches only. Left also gives this pipeline's records that have no
                                  match, and Outer those of both sides.
                                enum:
                                - Inner
                                - Left
                                - Outer
                                type: string
                              value:
                                description: >-
                                  An expression for the result, from left (this pipeline) and right. A missing
                                  side is null.
                                x-kubernetes-preserve-unknown-fields: true
                              within:
                                description: "For a stream: how far apart in time two records may be."
                                nullable: true
                                properties:
                                  after:
                                    description: A right record may be this much later than the left one. Defaults to 0s.
                                    maxLength: 64
                                    minLength: 2
                                    nullable: true
                                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                    type: string
                                  before:
                                    description: A right record may be this much earlier than the left one. Defaults to 0s.
                                    maxLength: 64
                                    minLength: 2
                                    nullable: true
                                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                    type: string
                                  closeAfterIdle:
                                    description: |-
                                      For a Left or Outer join, lets stream time follow the wall clock once the inputs are drained and
                                      have been idle for this long. Defaults to never.
                                    maxLength: 64
                                    minLength: 2
                                    nullable: true
                                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                    type: string
                                  grace:
                                    description: |-
                                      How much longer a record waits for a match that arrives out of order. Defaults to 24h, but Left and
                                      Outer joins require it. It can be changed without a reset.
                                    maxLength: 64
                                    minLength: 2
                                    nullable: true
                                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                    type: string
                                type: object
                            required:
                            - value
                            type: object
                          map:
                            description: Sets the key, the value or the headers.
                            properties:
                              headers:
                                description: An expression for a map that replaces the headers. Defaults to the old ones.
                                x-kubernetes-preserve-unknown-fields: true
                              key:
                                description: An expression for the new key. Defaults to the old one.
                                x-kubernetes-preserve-unknown-fields: true
                              value:
                                description: An expression for the new value. Defaults to the old one.
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                          reduce:
                            description: Combines the values of each key, starting from the first.
                            properties:
                              add:
                                description: An expression for the new result, from acc and value. It also merges sessions.
                                x-kubernetes-preserve-unknown-fields: true
                              emit:
                                description: |-
                                  Which results go on: Every update (the default), the Latest of each key in a commit, or the
                                  Final one of each window, when it closes.
                                enum:
                                - Every
                                - Latest
                                - Final
                                - null
                                nullable: true
                                type: string
                              store:
                                description: "Names the store, and its changelog topic: APPLICATION_ID-STORE-changelog."
                                maxLength: 249
                                minLength: 1
                                pattern: ^[a-zA-Z0-9._-]+$
                                type: string
                              subtract:
                                description: "For a regrouped table: an expression that takes a row's old value out of acc."
                                x-kubernetes-preserve-unknown-fields: true
                              ttl:
                                description: >-
                                  Deletes a key that has had no update for this long, in stream time. Defaults to
                                  never.
                                maxLength: 64
                                minLength: 2
                                nullable: true
                                pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                type: string
                              window:
                                description: Aggregates each window of time apart.
                                nullable: true
                                properties:
                                  closeAfterIdle:
                                    description: |-
                                      With emit: Final, lets stream time follow the wall clock once the input is drained and has been
                                      idle for this long. Defaults to never, so that only a later record closes a window.
                                    maxLength: 64
                                    minLength: 2
                                    nullable: true
                                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                    type: string
                                  finalStore:
                                    description: "With emit: Final, names the store of results that wait. Defaults to STORE-final-store."
                                    maxLength: 249
                                    minLength: 1
                                    nullable: true
                                    pattern: ^[a-zA-Z0-9._-]+$
                                    type: string
                                  grace:
                                    description: |-
                                      How long a window still takes records after its end, in stream time. Defaults to 24h, but emit: Final
                                      requires it. It can be changed without a reset, and windows that have closed stay closed.
                                    maxLength: 64
                                    minLength: 2
                                    nullable: true
                                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                    type: string
                                  hopping:
                                    description: Windows that start at a fixed interval, and overlap.
                                    nullable: true
                                    properties:
                                      advance:
                                        description: The time between the starts of two windows. At most size.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                      size:
                                        description: The length of a window.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                    required:
                                    - advance
                                    - size
                                    type: object
                                  session:
                                    description: A window lasts until its key has been silent for a while.
                                    nullable: true
                                    properties:
                                      gap:
                                        description: Records that are at most this far apart share a session.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                    required:
                                    - gap
                                    type: object
                                  sliding:
                                    description: One window for each set of a key's records that lie within size of each other.
                                    nullable: true
                                    properties:
                                      size:
                                        description: The length of a window.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                    required:
                                    - size
                                    type: object
                                  tumbling:
                                    description: Windows that follow each other without overlap.
                                    nullable: true
                                    properties:
                                      size:
                                        description: The length of a window.
                                        maxLength: 64
                                        minLength: 2
                                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                        type: string
                                    required:
                                    - size
                                    type: object
                                type: object
                                x-kubernetes-validations:
                                - message: give exactly one of tumbling, hopping, sliding and session
                                  rule: "[has(self.tumbling), has(self.hopping), has(self.sliding), has(self.session)].exists_one(set, set)"
                            required:
                            - add
                            - store
                            type: object
                          table:
                            description: Keeps the latest value of each key. A null value deletes the key.
                            properties:
                              global:
                                default: false
                                description: >-
                                  Keeps all partitions of the topic in every pod, so that a join can look up any
                                  key.
                                type: boolean
                              sourceAsChangelog:
                                default: false
                                description: >-
                                  Restores the store from the topic that it reads, and writes no changelog. That
                                  topic must be compacted.
                                type: boolean
                              store:
                                description: "Names the store, and its changelog topic: APPLICATION_ID-STORE-changelog."
                                maxLength: 249
                                minLength: 1
                                pattern: ^[a-zA-Z0-9._-]+$
                                type: string
                              ttl:
                                description: >-
                                  Deletes a key that has had no update for this long, in stream time. Defaults to
                                  never.
                                maxLength: 64
                                minLength: 2
                                nullable: true
                                pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                type: string
                              valueFormat:
                                description: How values are stored. Defaults to the format that they have.
                                enum:
                                - string
                                - long
                                - int
                                - double
                                - bytes
                                - json
                                - avro
                                - null
                                nullable: true
                                type: string
                              valueSchema:
                                description: >-
                                  The Avro schema to write values with, as JSON text. Defaults to the latest of
                                  the topic's subject.
                                nullable: true
                                type: string
                            required:
                            - store
                            type: object
                          toStream:
                            additionalProperties: false
                            description: Turns a table into the stream of its updates.
                            type: object
                        type: object
                      maxItems: 64
                      type: array
                    to:
                      description: The topic that the results go to. Of a table, its updates are written.
                      nullable: true
                      properties:
                        connection:
                          description: >-
                            The KafkaConnection of another cluster that holds the topic. Writes there are
                            at least once.
                          maxLength: 253
                          minLength: 1
                          nullable: true
                          type: string
                        create:
                          description: Makes the topic, which the app then owns. Without it, the topic must exist.
                          nullable: true
                          properties:
                            config:
                              additionalProperties:
                                x-kubernetes-preserve-unknown-fields: true
                              description: Kafka topic configs.
                              type: object
                            partitions:
                              description: Defaults to the connection's.
                              format: uint32
                              maximum: 100000.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            replicationFactor:
                              description: Defaults to the connection's.
                              format: uint32
                              maximum: 32767.0
                              minimum: 1.0
                              nullable: true
                              type: integer
                            retention:
                              description: How long, and how much, the topic keeps.
                              nullable: true
                              properties:
                                size:
                                  description: >-
                                    How much each partition keeps, such as 10Gi, or forever. By default the
                                    broker's, or forever if time is.
                                  minimum: 0.0
                                  nullable: true
                                  pattern: >-
                                    ^(forever|([0-9]{1,18}|[0-9]{1,12}(\.[0-9]{1,9})?(k|Ki|Mi?)|[0-9]{1,6}(\.[0-9]{1,9})?[GT]i?|[0-9]{1,3}(\.[0-9]{1,9})?Pi?))$
                                  x-kubernetes-int-or-string: true
                                time:
                                  description: How long records are kept, such as 7d, or forever. By default the broker's.
                                  maxLength: 64
                                  minLength: 2
                                  nullable: true
                                  pattern: >-
                                    ^(forever|([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?)$
                                  type: string
                              type: object
                            roll:
                              description: When the broker starts a new segment.
                              nullable: true
                              properties:
                                size:
                                  description: The largest size of one segment, such as 256Mi. By default the broker's.
                                  minimum: 0.0
                                  nullable: true
                                  pattern: >-
                                    ^([0-9]{1,18}|[0-9]{1,12}(\.[0-9]{1,9})?(k|Ki|Mi?)|[0-9]{1,6}(\.[0-9]{1,9})?[GT]i?|[0-9]{1,3}(\.[0-9]{1,9})?Pi?)$
                                  x-kubernetes-int-or-string: true
                                time:
                                  description: The longest time that one segment spans, such as 1h. By default the broker's.
                                  maxLength: 64
                                  minLength: 2
                                  nullable: true
                                  pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                                  type: string
                              type: object
                          type: object
                        feedsBack:
                          description: |-
                            Says that the app is meant to read this topic again and feed this pipeline from it. Without it, such a circle
                            is refused. A filter has to end it.
                          type: boolean
                        keyFormat:
                          description: How keys are written. Defaults to the format that they have.
                          enum:
                          - string
                          - long
                          - int
                          - double
                          - bytes
                          - json
                          - avro
                          - null
                          nullable: true
                          type: string
                        keySchema:
                          description: >-
                            The Avro schema to write keys with, as JSON text. Defaults to the latest of the
                            topic's subject.
                          nullable: true
                          type: string
                        keySubjectStrategy:
                          description: The subject of the keys' schema, as for valueSubjectStrategy.
                          enum:
                          - TopicName
                          - RecordName
                          - TopicRecordName
                          - null
                          nullable: true
                          type: string
                        topic:
                          description: The topic to write.
                          maxLength: 249
                          minLength: 1
                          pattern: ^[a-zA-Z0-9._-]+$
                          type: string
                        valueFormat:
                          description: How values are written. Defaults to the format that they have.
                          enum:
                          - string
                          - long
                          - int
                          - double
                          - bytes
                          - json
                          - avro
                          - null
                          nullable: true
                          type: string
                        valueSchema:
                          description: >-
                            The Avro schema to write values with, as JSON text. Defaults to the latest of
                            the topic's subject.
                          nullable: true
                          type: string
                        valueSubjectStrategy:
                          description: |-
                            The subject of the values' schema: TOPIC-value with TopicName, the default; the record's full name with
                            RecordName; and TOPIC-NAME with TopicRecordName. The last two take the name from valueSchema.
                          enum:
                          - TopicName
                          - RecordName
                          - TopicRecordName
                          - null
                          nullable: true
                          type: string
                      required:
                      - topic
                      type: object
                    topology:
                      description: |-
                        Puts the pipeline in a named topology, which has its own tasks, offsets, transactions and failures.
                        Pipelines of different topologies may read the same topics, and share nothing else. Immutable.
                      maxLength: 32
                      minLength: 1
                      nullable: true
                      pattern: ^[a-zA-Z0-9]+$
                      type: string
                  required:
                  - from
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: >-
                      in another topology a pipeline has no offsets and no state, and writes all its
                      results again; if that is meant, give it a new name too
                    rule: "(has(self.topology) ? self.topology : '') == (has(oldSelf.topology) ? oldSelf.topology : '')"
                maxItems: 256
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              pod:
                default: {}
                description: >-
                  Resources, scheduling and further containers. A change replaces the pods one at
                  a time.
                properties:
                  affinity:
                    description: As in a pod.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the pods.
                    type: object
                  containers:
                    description: >-
                      Your own containers, as in a pod. With any, the engine runs as a native sidecar
                      beside them.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  env:
                    description: Environment variables of the engine's container, as in a pod.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  imagePullSecrets:
                    description: As in a pod. They are added to those that the operator gives every app.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels for the pods. The StreamApp's own labels are not passed on.
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: As in a pod.
                    type: object
                  priorityClassName:
                    description: As in a pod.
                    nullable: true
                    type: string
                  resources:
                    description: |-
                      Requests and limits of the engine's container. The engine sizes its caches and buffers by
                      the memory limit, which defaults to the memory request, or else to 512Mi.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  securityContext:
                    description: |-
                      Fields of the pod's security context, on top of Weir's, which meet the restricted Pod
                      Security Standard.
                    nullable: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  tolerations:
                    description: As in a pod.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  topologySpreadConstraints:
                    description: As in a pod. Without any, the scheduler prefers different nodes and zones.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  volumes:
                    description: Volumes for your own containers, as in a pod.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              queries:
                description: >-
                  How many StreamQuery objects may read the attachable pipelines, and where their
                  topics go.
                properties:
                  connection:
                    description: |-
                      The KafkaConnection of the topics of new queries that name none. Defaults to the app's.
                      Naming a connection that the pods do not have yet replaces them.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  limit:
                    description: |-
                      How many queries the app runs; the others wait, oldest first. Defaults to 1000. Lowering it
                      stops none that has its topic.
                    format: uint32
                    maximum: 10000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  otherConnections:
                    description: Further KafkaConnections that a query may name.
                    items:
                      type: string
                    maxItems: 16
                    type: array
                type: object
              queryable:
                description: |-
                  Serves the stores over HTTP, at the Service NAME-stores. Adding, changing or removing it
                  replaces the pods one at a time.
                nullable: true
                properties:
                  open:
                    default: false
                    description: Lets anybody who reaches the pods read the stores, with no token.
                    type: boolean
                  tls:
                    description: |-
                      Serves readers over TLS. The Service NAME-stores then has port 443 in place of 80, and reads
                      over plain HTTP are refused. The pods use TLS among themselves with or without it.
                    nullable: true
                    properties:
                      secret:
                        description: |-
                          A Secret in the app's namespace with tls.crt and tls.key, as cert-manager writes it. A change
                          of its content restarts no pod.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - secret
                    type: object
                  tokenSecret:
                    description: |-
                      Holds the bearer token that readers must send, in the app's namespace. With one token on
                      each line, any of them is accepted. A change of its content restarts no pod.
                    nullable: true
                    properties:
                      key:
                        description: Key within the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                      secret:
                        description: Name of the Secret.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - key
                    - secret
                    type: object
                type: object
                x-kubernetes-validations:
                - message: "give either tokenSecret or open: true"
                  rule: has(self.tokenSecret) != self.open
              reassignAfter:
                description: |-
                  How long a task with no current copy elsewhere waits for its pod to return with its volume,
                  before another pod restores it from the changelog. Defaults to 60s.
                maxLength: 64
                minLength: 2
                nullable: true
                pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                type: string
              replicas:
                default: 1
                description: Number of pods. A pod that leaves hands its tasks over first.
                format: uint32
                maximum: 1000.0
                minimum: 0.0
                type: integer
              reset:
                description: >-
                  Moves the input offsets, and can empty the state. It runs once for each higher
                  sequence.
                nullable: true
                properties:
                  identity:
                    default: false
                    description: "Gives each pod a new process id. It needs state: Clear."
                    type: boolean
                  sequence:
                    description: |-
                      The reset runs when this is higher than the last one that ran. One that is present when the
                      app is first made counts as done.
                    format: uint64
                    minimum: 1.0
                    type: integer
                  state:
                    default: Keep
                    description: |-
                      Keep (the default) leaves the stores as they are, and so does not go back in an input that feeds one.
                      CountTwice does, and the stores take those records a second time. Clear empties the stores. Recompute
                      computes those in stores again, and keeps the rest. Rewrite keeps them, and writes each damaged changelog
                      anew from the volume that holds its state.
                    enum:
                    - Keep
                    - CountTwice
                    - Clear
                    - Recompute
                    - Rewrite
                    type: string
                  stores:
                    description: |-
                      The stores for state: Recompute. One that derives from a table is computed from that table's rows. Any
                      other is emptied, and its inputs are read again for it alone.
                    items:
                      maxLength: 249
                      minLength: 1
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                  to:
                    description: |-
                      Where the inputs go on. An input that this does not cover stays where it is, but under Clear it
                      returns to its pipeline's from.start. Under Recompute, it is where the emptied stores begin.
                    nullable: true
                    properties:
                      offsets:
                        description: The next offset to read, for single partitions.
                        items:
                          properties:
                            offset:
                              format: int64
                              minimum: 0.0
                              type: integer
                            partition:
                              format: uint32
                              minimum: 0.0
                              type: integer
                            topic:
                              type: string
                          required:
                          - offset
                          - partition
                          - topic
                          type: object
                        maxItems: 10000
                        minItems: 1
                        type: array
                      position:
                        description: The start or the end of every input.
                        enum:
                        - earliest
                        - latest
                        - null
                        nullable: true
                        type: string
                      time:
                        description: The first record of every input at or after this time, in RFC 3339.
                        format: date-time
                        nullable: true
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: give exactly one of position, time and offsets
                      rule: "[has(self.position), has(self.time), has(self.offsets)].exists_one(set, set)"
                  topology:
                    description: >-
                      Resets only this named topology. Without it, the whole app is reset, and stores
                      are those outside any.
                    maxLength: 32
                    minLength: 1
                    nullable: true
                    type: string
                required:
                - sequence
                type: object
                x-kubernetes-validations:
                - message: "a new identity needs state: Clear"
                  rule: "!self.identity || self.state == 'Clear'"
                - message: a new identity is for the whole app; remove topology
                  rule: "!self.identity || !has(self.topology)"
                - message: "state: Recompute needs stores, and no other state takes them"
                  rule: has(self.stores) == (self.state == 'Recompute')
                - message: a store is computed from a position or a time; remove to.offsets
                  rule: self.state != 'Recompute' || !has(self.to) || !has(self.to.offsets)
              secrets:
                description: |-
                  Keys for the hmac functions of expressions, from Secrets in the app's namespace. Changing the list restarts
                  the pods.
                items:
                  properties:
                    key:
                      description: Key within the Secret.
                      maxLength: 253
                      minLength: 1
                      type: string
                    name:
                      description: What expressions call it, as in hmac.sha256("NAME", value.email).
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9][-a-z0-9]*$
                      type: string
                    secret:
                      description: Name of the Secret.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - key
                  - name
                  - secret
                  type: object
                maxItems: 16
                type: array
              sidecar:
                default: {}
                description: The engine's container.
                properties:
                  image:
                    description: Pins the engine's image. Without it the app follows the operator's release.
                    minLength: 1
                    nullable: true
                    type: string
                type: object
              standbys:
                default: 0
                description: >-
                  How many other pods keep a current copy of each task's state, so that they can
                  take over at once.
                format: uint32
                maximum: 8.0
                minimum: 0.0
                type: integer
              storage:
                default:
                  ephemeral: false
                description: Where the pods keep their copy of the state.
                properties:
                  ephemeral:
                    default: false
                    description: |-
                      Keeps the state in an emptyDir, so that each new pod restores it from the changelogs.
                      It cannot be changed.
                    type: boolean
                    x-kubernetes-validations:
                    - message: storage.ephemeral cannot be changed
                      rule: self == oldSelf
                  size:
                    description: |-
                      Size of each pod's volume. Defaults to 1Gi. It can grow if the storage class allows
                      expansion, and never shrinks. With ephemeral, it is the limit of the emptyDir.
                    minimum: 0.0
                    nullable: true
                    pattern: >-
                      ^([0-9]{1,18}|[0-9]{1,12}(\.[0-9]{1,9})?(k|Ki|Mi?)|[0-9]{1,6}(\.[0-9]{1,9})?[GT]i?|[0-9]{1,3}(\.[0-9]{1,9})?Pi?)$
                    x-kubernetes-int-or-string: true
                  storageClassName:
                    description: Defaults to the cluster's default class. A change applies to new volumes only.
                    nullable: true
                    type: string
                type: object
                x-kubernetes-validations:
                - message: ephemeral storage has no storageClassName
                  rule: "!self.ephemeral || !has(self.storageClassName)"
              suspend:
                default: false
                description: Stops processing and removes the pods. Topics, offsets and volumes stay.
                type: boolean
              suspendedTopologies:
                description: >-
                  Named topologies that process nothing for now. The pods and the other
                  topologies go on.
                items:
                  type: string
                maxItems: 16
                type: array
            required:
            - pipelines
            type: object
            x-kubernetes-validations:
            - message: applicationId cannot be added or removed later
              rule: has(self.applicationId) == has(oldSelf.applicationId)
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              conditions:
                description: |-
                  Ready is true when every task runs the current spec, on pods of the current revision.
                  Durable is true when it is true of every topic that the app made.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              edit:
                description: |-
                  Present while an edit or a reset drains records, or computes results again. Its figures are
                  refreshed as lag is.
                nullable: true
                properties:
                  phase:
                    default: Draining
                    description: |-
                      Draining: the old plan still runs, and finishes the records in flight. Recomputing: tables are
                      read again for what derives from them. Replaying: inputs are read again.
                    enum:
                    - Draining
                    - Recomputing
                    - Replaying
                    type: string
                  recordsLeft:
                    default: 0
                    description: Offsets that are left to drain or to replay.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  rowsDone:
                    default: 0
                    description: Rows of tables that have been read again.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  tasksLeft:
                    default: 0
                    description: Tasks that have not done their part.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              heldBy:
                description: |-
                  Tasks that have input to read and make no progress, so that windows behind them stay open and
                  joins behind them wait: the first ten.
                items:
                  properties:
                    partition:
                      default: 0
                      format: uint32
                      minimum: 0.0
                      type: integer
                    task:
                      default: ""
                      type: string
                    topic:
                      default: ""
                      description: The input on which it is behind.
                      type: string
                  type: object
                type: array
              lag:
                description: |-
                  Input offsets that are not yet committed, over all tasks. It is refreshed only now and then;
                  the metrics have the current figure.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              lateRecords:
                description: |-
                  Records that came after their windows had closed, or too late for a join, and so went to onLate.
                  It counts since the last reset, and is refreshed as lag is.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              nullKeyRecords:
                description: >-
                  Records that a step which goes by key has dropped for a null key. It counts as
                  lateRecords does.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              peakReplicas:
                default: 0
                description: >-
                  The most pods that the app ever had. If its control topic is lost, that many
                  are fenced.
                format: uint32
                minimum: 0.0
                type: integer
              problems:
                description: "What stops pods or tasks: the first ten."
                items:
                  properties:
                    message:
                      default: ""
                      description: The cause and the way out.
                      type: string
                    pod:
                      default: ""
                      type: string
                    reason:
                      default: ""
                      type: string
                    task:
                      description: Absent when the whole pod is stopped.
                      nullable: true
                      type: string
                  type: object
                type: array
              readyReplicas:
                default: 0
                description: Pods that are ready.
                format: uint32
                minimum: 0.0
                type: integer
              replicas:
                default: 0
                description: Pods that exist.
                format: uint32
                minimum: 0.0
                type: integer
              resetSequence:
                description: The sequence of the last reset that is done.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              restore:
                description: Present while an active task restores its state.
                nullable: true
                properties:
                  remaining:
                    default: 0
                    description: Changelog offsets that are left.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  restored:
                    default: 0
                    description: Changelog offsets that have been read.
                    format: uint64
                    minimum: 0.0
                    type: integer
                type: object
              selector:
                description: The label selector of the pods, for autoscalers.
                nullable: true
                type: string
              tasks:
                description: Tasks by state.
                nullable: true
                properties:
                  halted:
                    default: 0
                    description: Stopped until a person acts.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  parked:
                    default: 0
                    description: Stopped by something that may pass.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  pending:
                    default: 0
                    description: Moving, or waiting for a pod.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  restoring:
                    default: 0
                    format: uint32
                    minimum: 0.0
                    type: integer
                  running:
                    default: 0
                    format: uint32
                    minimum: 0.0
                    type: integer
                  standby:
                    default: 0
                    description: Standby copies that have caught up. They are not part of the total.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  total:
                    default: 0
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
              topics:
                description: |-
                  The topics that the running plan reads or writes, but for its internal ones. Weir deletes none
                  of them.
                items:
                  properties:
                    connection:
                      default: ""
                      type: string
                    name:
                      default: ""
                      type: string
                    stateful:
                      default: false
                      description: A task with state reads it, so its partition count must not change.
                      type: boolean
                  type: object
                type: array
              updatedReplicas:
                default: 0
                description: Pods of the current revision.
                format: uint32
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: StreamApp
        type: object
        x-kubernetes-validations:
        - message: >-
            the name may have at most 52 characters, because Kubernetes derives pod labels
            from it
          rule: size(self.metadata.name) <= 52
        - message: the name must start with a letter and hold no dot, because a Service takes it
          rule: self.metadata.name.matches('^[a-z][-a-z0-9]*$')
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
{{- end }}
