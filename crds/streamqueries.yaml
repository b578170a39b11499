# Generated from crds/src by `cargo run -p weir-crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: streamqueries.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: StreamQuery
    plural: streamqueries
    shortNames:
    - sq
    singular: streamquery
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.from.app
      name: App
      type: string
    - jsonPath: .spec.to.topic
      name: Topic
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.matched
      name: Matched
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Sends the matching records of an app's pipeline to a topic that comes and goes
          with this resource.
        properties:
          spec:
            description: >-
              Sends the matching records of an app's pipeline to a topic that comes and goes
              with this resource.
            properties:
              deletionPolicy:
                default: Delete
                description: |-
                  What deleting this resource does to the topic: Delete (the default) removes it once the writers
                  have stopped and the connection's grace period has passed, Retain leaves it in place.
                enum:
                - Retain
                - Delete
                type: string
              from:
                description: The pipeline whose results the query sees. It cannot change.
                properties:
                  app:
                    description: A StreamApp in this namespace.
                    maxLength: 52
                    minLength: 1
                    type: string
                  pipeline:
                    description: One of its pipelines that is attachable.
                    maxLength: 249
                    minLength: 1
                    type: string
                required:
                - app
                - pipeline
                type: object
                x-kubernetes-validations:
                - message: from cannot change; make another StreamQuery
                  rule: self == oldSelf
              steps:
                description: |-
                  What happens to each record, in order. After an edit the query starts anew from where its
                  pipeline is, with new starting offsets and counts.
                items:
                  oneOf:
                  - required:
                    - filter
                  - required:
                    - map
                  - required:
                    - flatMap
                  properties:
                    filter:
                      description: >-
                        Keeps the records for which this expression is true. As the first step it is
                        indexed.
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
                  type: object
                maxItems: 16
                type: array
              to:
                description: The topic that the query makes and writes.
                properties:
                  connection:
                    description: |-
                      The KafkaConnection of the cluster that holds the topic, among those that the app's spec.queries
                      allows. Defaults to the app's choice. Writes to another cluster than the app's are at least once.
                    maxLength: 253
                    minLength: 1
                    nullable: true
                    type: string
                  create:
                    default: {}
                    description: The topic's settings. The topic is made with or without this.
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
                  topic:
                    description: The topic's name. No topic of this name may exist, unless this query made it.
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
                required:
                - topic
                type: object
                x-kubernetes-validations:
                - message: topic and connection cannot change; make another StreamQuery
                  rule: >-
                    self.topic == oldSelf.topic && has(self.connection) == has(oldSelf.connection)
                    && (!has(self.connection) || self.connection == oldSelf.connection)
            required:
            - from
            - to
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              conditions:
                description: |-
                  TopicReady: readers may subscribe. Ready: every task of the pipeline runs this spec. Complete: no
                  record has been missed or skipped since this spec started.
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
              connection:
                description: The KafkaConnection of the cluster that holds the topic.
                nullable: true
                type: string
              failed:
                description: Records that the query skipped because a step failed on them.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              failure:
                description: Why one of those failed.
                nullable: true
                type: string
              matched:
                description: Records committed to the topic. It is refreshed only now and then.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              startingOffsets:
                description: For each input partition, the offset from which on every match is in the topic.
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
                type: array
            type: object
        required:
        - spec
        title: StreamQuery
        type: object
    served: true
    storage: true
    subresources:
      status: {}
