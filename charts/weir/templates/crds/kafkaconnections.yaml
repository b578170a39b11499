{{- if .Values.crds.install }}
# Generated from crds/src by `cargo run -p weir-crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    helm.sh/resource-policy: keep
  name: kafkaconnections.weir.dev
spec:
  group: weir.dev
  names:
    categories:
    - weir
    kind: KafkaConnection
    plural: kafkaconnections
    singular: kafkaconnection
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.clusterId
      name: Cluster
      type: string
    - jsonPath: .status.brokers
      name: Brokers
      type: integer
    - jsonPath: .status.conditions[?(@.type=="AutoCreatesTopics")].status
      name: Auto-creates
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Kafka cluster that topics and apps can name.
        properties:
          spec:
            description: A Kafka cluster that topics and apps can name.
            properties:
              allowCleartextPasswords:
                description: |-
                  Lets the operator and apps send a password, a client secret or a token without TLS: by plain or oauth
                  without tls, or to a registry or a token endpoint at an http:// URL. Otherwise such a login is refused.
                type: boolean
              auth:
                description: The operator's own login, from Secrets in its namespace. Apps never get it.
                nullable: true
                properties:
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
                x-kubernetes-validations:
                - message: set at most one of plain, scramSha256, scramSha512 and oauth
                  rule: "[has(self.plain), has(self.scramSha256), has(self.scramSha512), has(self.oauth)].filter(x, x).size() <= 1"
              bootstrapServers:
                description: >-
                  Brokers to ask for the rest, each as host:port. The operator and every app's
                  pods must reach them.
                items:
                  pattern: ^[^\s,/@]+:[0-9]{1,5}$
                  type: string
                maxItems: 64
                minItems: 1
                type: array
              clientConfig:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: |-
                  librdkafka settings for all clients, such as compression.type. Only keys that cannot weaken a
                  guarantee are allowed; the Ready condition lists them when it refuses one.
                type: object
              clusterId:
                description: |-
                  The id that the cluster must have. Defaults to the first one seen. While the cluster has another,
                  the operator writes nothing to it; set this field to accept a replaced cluster.
                minLength: 1
                nullable: true
                type: string
              handovers:
                description: |-
                  Lets a namespace adopt what is not its own: a topic or an app that another namespace has given up, or
                  the application id of a Kafka Streams application. Remove an entry once it has served.
                items:
                  properties:
                    prefixes:
                      description: |-
                        What it may adopt: the names that start with one of these. An application id counts with a hyphen
                        after it, so `clicks-` covers the app `clicks`, its group and its internal topics.
                      items:
                        minLength: 1
                        type: string
                      minItems: 1
                      type: array
                    to:
                      description: The namespace that may adopt.
                      type: string
                  required:
                  - prefixes
                  - to
                  type: object
                type: array
              limits:
                default: {}
                description: Budgets. A topic that would exceed one is not created or grown.
                properties:
                  partitions:
                    description: The most partitions, not counting replicas. Defaults to no limit.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  topics:
                    description: The most topics. Defaults to no limit.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              namespaces:
                description: |-
                  Which namespaces may own, read and write which topics, and use which application ids. Without it,
                  any namespace may use any name that is not reserved.
                items:
                  properties:
                    name:
                      description: The namespace.
                      type: string
                    prefixes:
                      description: |-
                        It may own, read and write the topics whose names start with one of these, and use the application
                        ids that do with a hyphen after them. Without any, it may own every name and use every id.
                      items:
                        type: string
                      type: array
                    reads:
                      description: |-
                        The prefixes of the other topics that its apps may read. An empty list allows none. Without the
                        field, they may read any.
                      items:
                        type: string
                      nullable: true
                      type: array
                    writes:
                      description: |-
                        The prefixes of the other topics that its apps may write, as sinks or for dead letters and late
                        records. An empty list allows none. Without the field, they may write any.
                      items:
                        type: string
                      nullable: true
                      type: array
                  required:
                  - name
                  type: object
                nullable: true
                type: array
              reaper:
                default:
                  paused: false
                  interval: 30m
                  grace: 10m
                  abandonedGrace: 1d
                  deletesPerMinute: 30
                description: How topics that have lost their resource are found and deleted.
                properties:
                  abandonedGrace:
                    default: 1d
                    description: >-
                      The same for a topic under Delete whose resource vanished without a release.
                      Never less than grace.
                    maxLength: 64
                    minLength: 2
                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                    type: string
                  confirm:
                    description: The token from status.reaper.confirm. It closes an open breaker.
                    nullable: true
                    type: string
                  delete:
                    description: >-
                      Ids of listed orphans to delete now, although they are retained, in use or
                      otherwise held.
                    items:
                      pattern: ^[A-Za-z0-9_-]{22}$
                      type: string
                    type: array
                  deletesPerMinute:
                    default: 30
                    description: The most deletions in any one minute.
                    format: uint32
                    minimum: 1.0
                    type: integer
                  grace:
                    default: 10m
                    description: |-
                      How long a released topic has to be unused before it is deleted. Until then, applying its resource
                      again takes it back.
                    maxLength: 64
                    minLength: 2
                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                    type: string
                  interval:
                    default: 30m
                    description: Time between full scans of the cluster. A release is acted on when it falls due.
                    maxLength: 64
                    minLength: 2
                    pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                    type: string
                  keep:
                    description: Names of topics that are never deleted.
                    items:
                      type: string
                    type: array
                  paused:
                    default: false
                    description: If true, orphans are listed and nothing is deleted.
                    type: boolean
                  unmanaged:
                    description: Which topics that Weir never owned count as orphans. By default none does.
                    nullable: true
                    properties:
                      idleFor:
                        default: 7d
                        description: >-
                          How long the operator has to see a topic unused. A restart of the operator
                          starts the count again.
                        maxLength: 64
                        minLength: 2
                        pattern: ^([0-9]{1,10}d)?([0-9]{1,10}h)?([0-9]{1,10}m)?([0-9]{1,12}s)?([0-9]{1,15}ms)?$
                        type: string
                      keepList:
                        description: |-
                          A ConfigMap in the operator's namespace whose values list topics to keep, one name on each line.
                          While it cannot be read, the reaper deletes nothing.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                      match:
                        description: Regular expressions. One of them has to match the whole name.
                        items:
                          type: string
                        maxItems: 100
                        minItems: 1
                        type: array
                      mode:
                        default: Report
                        description: Report (the default) lists idle topics. Delete also deletes them.
                        enum:
                        - Report
                        - Delete
                        type: string
                    required:
                    - match
                    type: object
                type: object
              schemaRegistry:
                description: The registry of the apps that read or write Avro.
                nullable: true
                properties:
                  ca:
                    description: |-
                      PEM certificates to trust, from a Secret in the operator's namespace. They are passed on to apps.
                      Defaults to the system's roots.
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
                  url:
                    description: >-
                      The base URL of a Confluent-compatible API. A login belongs in an app's
                      credentials, not here.
                    pattern: ^https?://[^@\s]+$
                    type: string
                required:
                - url
                type: object
              tls:
                description: >-
                  Turns TLS on, for the operator and for apps. The brokers' host names are
                  verified.
                nullable: true
                properties:
                  ca:
                    description: |-
                      PEM certificates to trust, from a Secret in the operator's namespace. They are public, and are
                      passed on to apps. Defaults to the system's roots.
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
              topicDefaults:
                default:
                  partitions: 8
                  replicationFactor: 3
                description: For new topics that do not say. A change leaves existing topics alone.
                properties:
                  partitions:
                    default: 8
                    description: Number of partitions.
                    format: uint32
                    maximum: 100000.0
                    minimum: 1.0
                    type: integer
                  replicationFactor:
                    default: 3
                    description: Copies of each partition, capped by the number of brokers, live or not.
                    format: uint32
                    maximum: 32767.0
                    minimum: 1.0
                    type: integer
                type: object
            required:
            - bootstrapServers
            type: object
            x-kubernetes-validations:
            - message: "auth.mtls needs tls; write `tls: {}` to trust the system's roots"
              rule: "!has(self.auth) || !has(self.auth.mtls) || has(self.tls)"
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              brokers:
                description: The number of live brokers, when the cluster last answered.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              clusterId:
                description: The id of the cluster that this connection is bound to.
                nullable: true
                type: string
              conditions:
                description: |-
                  Ready: the operator can log in, and the cluster is the expected one. AutoCreatesTopics: a client's
                  question about a deleted topic brings it back.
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              reaper:
                description: Orphaned topics and pending deletions.
                nullable: true
                properties:
                  conditions:
                    description: "Reaping: nothing holds the reaper back."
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
                  confirm:
                    description: >-
                      Set while the breaker is open. Copy it to spec.reaper.confirm to let the listed
                      deletions go ahead.
                    nullable: true
                    type: string
                  counts:
                    additionalProperties:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    description: The number of orphans of each kind.
                    type: object
                  ledger:
                    description: >-
                      How far this installation has written the ledger. It shows when Kafka is
                      restored from a backup.
                    nullable: true
                    properties:
                      installation:
                        description: The installation that wrote.
                        type: string
                      offset:
                        description: The offset of the installation's last record.
                        format: int64
                        type: integer
                      topicId:
                        description: Kafka's id of the ledger topic.
                        type: string
                    required:
                    - installation
                    - offset
                    - topicId
                    type: object
                  orphans:
                    description: >-
                      The first 50 orphans, those in use first. The operator's read-only endpoint has
                      them all.
                    items:
                      properties:
                        kind:
                          description: How the topic came to have no resource.
                          enum:
                          - Cleared
                          - Released
                          - Abandoned
                          - Resurrected
                          - Retained
                          - Unmanaged
                          type: string
                        message:
                          description: The same in full, with who uses the topic and what to do.
                          type: string
                        reason:
                          description: Why the topic is still there, in one word.
                          type: string
                        resource:
                          description: The namespace and name of its last resource.
                          nullable: true
                          type: string
                        topic:
                          description: The topic's name.
                          type: string
                        topicId:
                          description: Kafka's id of the topic, as spec.reaper.delete takes it.
                          type: string
                      required:
                      - kind
                      - message
                      - reason
                      - topic
                      - topicId
                      type: object
                    type: array
                  pending:
                    default: 0
                    description: The number of orphans that will be deleted unless someone steps in.
                    format: uint32
                    minimum: 0.0
                    type: integer
                type: object
            type: object
        required:
        - spec
        title: KafkaConnection
        type: object
    served: true
    storage: true
    subresources:
      status: {}
{{- end }}
