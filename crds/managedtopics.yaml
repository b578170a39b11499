# Generated from crds/src by `cargo run -p weir-crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: managedtopics.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: ManagedTopic
    plural: managedtopics
    shortNames:
    - mt
    singular: managedtopic
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.topicName
      name: Topic
      type: string
    - jsonPath: .status.partitions
      name: Partitions
      type: integer
    - jsonPath: .spec.deletionPolicy
      name: Policy
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.connection
      name: Connection
      priority: 1
      type: string
    - jsonPath: .status.topicId
      name: Id
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Kafka topic that Weir creates, keeps as declared and, if asked to, deletes.
        properties:
          spec:
            description: A Kafka topic that Weir creates, keeps as declared and, if asked to, deletes.
            properties:
              adopt:
                default: false
                description: |-
                  Whether to take over a topic of this name that Weir did not make for this resource. One that another
                  namespace has owned also needs an entry in the connection's handovers.
                type: boolean
              config:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: |-
                  Other topic settings, by Kafka's names. Weir repairs the keys given here, resets a key that is
                  taken out, and leaves the others alone.
                maxProperties: 100
                type: object
              connection:
                default: default
                description: The KafkaConnection of the cluster that holds the topic. It cannot change.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: connection cannot change
                  rule: self == oldSelf
              createOnce:
                description: |-
                  If true, a topic that is lost is reported, and not made again until incarnation is raised. For
                  topics such as changelogs, where an empty one would pass for the real one.
                type: boolean
              deletionPolicy:
                default: Retain
                description: |-
                  What deleting this resource does to the topic: Retain (the default) leaves it in place, Delete
                  removes it with all its records once the connection's grace period has passed.
                enum:
                - Retain
                - Delete
                type: string
              incarnation:
                description: |-
                  Raising this number deletes the topic with all its records once it is unused, and makes it anew. That
                  needs deletionPolicy Delete. A StreamApp's internal topics go at once and under either policy, which is how
                  a Clear reset empties them. It defaults to 0.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              partitions:
                description: |-
                  Number of partitions; by default the connection's. Raising it changes which partition a key goes
                  to. It cannot be lowered.
                format: uint32
                maximum: 100000.0
                minimum: 1.0
                nullable: true
                type: integer
              replicationFactor:
                description: |-
                  Copies of each partition; by default the connection's, capped by the number of brokers, live or
                  not. A given number applies at creation, and Weir only reports a later difference. Without one, Weir adds
                  replicas to a topic of its own that has fewer than three, up to that default.
                format: uint32
                maximum: 32767.0
                minimum: 1.0
                nullable: true
                type: integer
              retention:
                description: How much Kafka keeps. Whichever limit is reached first applies.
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
                description: When Kafka starts a new segment. Retention removes only whole segments.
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
              topicName:
                description: The topic's name in Kafka. It defaults to metadata.name, and cannot change.
                maxLength: 249
                minLength: 1
                nullable: true
                pattern: ^[a-zA-Z0-9._-]+$
                type: string
            type: object
            x-kubernetes-validations:
            - message: topicName cannot change; make another ManagedTopic for another topic
              rule: >-
                has(self.topicName) == has(oldSelf.topicName) && (!has(self.topicName) ||
                self.topicName == oldSelf.topicName)
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              bytesOnDisk:
                description: Bytes in the segments of all replicas. It is updated when it is off by a tenth.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              conditions:
                description: |-
                  Ready: the topic is as declared. Owned: it exists and belongs to this resource.
                  RetentionEffective: segments roll soon enough for the retention to hold.
                  Durable: the loss of one broker loses no acknowledged record.
                  RecordsLost: the topic was lost and replaced, and nobody has acknowledged that.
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
              drift:
                description: Declared keys that have another value in Kafka.
                items:
                  properties:
                    actual:
                      description: The value in Kafka.
                      nullable: true
                      type: string
                    key:
                      description: The key, by Kafka's name.
                      type: string
                    wanted:
                      description: The declared value. Absent for a key that is to be reset.
                      nullable: true
                      type: string
                  required:
                  - key
                  type: object
                type: array
              forecast:
                description: What retention and roll will come to.
                nullable: true
                properties:
                  outlivesRetentionBy:
                    description: >-
                      The longest that a record can outlive retention.time, given roll.time and the
                      broker's check interval.
                    maxLength: 64
                    minLength: 2
                    nullable: true
                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                    type: string
                  peakBytes:
                    description: |-
                      The most that the segments of all replicas will hold at the highest write rate of the last day.
                      Absent if nothing bounds the topic, or if it takes a rate and none has been measured.
                    format: uint64
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              incarnation:
                description: The incarnation that the topic with this id was made for.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              partitions:
                description: The number of partitions in Kafka.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              replicationFactor:
                description: The number of replicas of the partition that has the fewest.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              retention:
                description: The retention in force.
                nullable: true
                properties:
                  size:
                    description: The limit by size, for each partition.
                    properties:
                      source:
                        description: >-
                          The setting that decides it, such as "topic retention.ms" or "broker
                          log.retention.hours".
                        type: string
                      value:
                        description: A duration, a size, or forever.
                        type: string
                    required:
                    - source
                    - value
                    type: object
                  time:
                    description: The limit by time.
                    properties:
                      source:
                        description: >-
                          The setting that decides it, such as "topic retention.ms" or "broker
                          log.retention.hours".
                        type: string
                      value:
                        description: A duration, a size, or forever.
                        type: string
                    required:
                    - source
                    - value
                    type: object
                required:
                - size
                - time
                type: object
              roll:
                description: The segment limits in force.
                nullable: true
                properties:
                  size:
                    description: The limit by size, for each partition.
                    properties:
                      source:
                        description: >-
                          The setting that decides it, such as "topic retention.ms" or "broker
                          log.retention.hours".
                        type: string
                      value:
                        description: A duration, a size, or forever.
                        type: string
                    required:
                    - source
                    - value
                    type: object
                  time:
                    description: The limit by time.
                    properties:
                      source:
                        description: >-
                          The setting that decides it, such as "topic retention.ms" or "broker
                          log.retention.hours".
                        type: string
                      value:
                        description: A duration, a size, or forever.
                        type: string
                    required:
                    - source
                    - value
                    type: object
                required:
                - size
                - time
                type: object
              topicId:
                description: Kafka's id of the topic that this resource owns, or last owned.
                nullable: true
                type: string
              topicName:
                description: The topic's name in Kafka.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: ManagedTopic
        type: object
    served: true
    storage: true
    subresources:
      status: {}
