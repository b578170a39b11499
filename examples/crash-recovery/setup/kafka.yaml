# One Apache Kafka broker at kafka.kafka:9092, for the demo. Its data goes with the pod.
apiVersion: v1
kind: Namespace
metadata:
  name: kafka
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kafka, namespace: kafka}
data:
  # Auto-creation is left on, so that a careless client shows.
  server.properties: |
    node.id=1
    process.roles=broker,controller
    controller.quorum.voters=1@localhost:9093
    controller.listener.names=CONTROLLER
    listeners=PLAINTEXT://:9092,CONTROLLER://localhost:9093
    advertised.listeners=PLAINTEXT://kafka.kafka:9092
    log.dirs=/data/log
    offsets.topic.num.partitions=4
    offsets.topic.replication.factor=1
    transaction.state.log.num.partitions=4
    transaction.state.log.replication.factor=1
    transaction.state.log.min.isr=1
    group.initial.rebalance.delay.ms=0
    log.cleaner.dedupe.buffer.size=16777216
---
apiVersion: v1
kind: Service
metadata: {name: kafka, namespace: kafka}
spec:
  clusterIP: None
  # The broker connects to itself by this name.
  publishNotReadyAddresses: true
  selector: {app: kafka}
  ports: [{name: kafka, port: 9092}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: kafka, namespace: kafka}
spec:
  serviceName: kafka
  selector:
    matchLabels: {app: kafka}
  template:
    metadata:
      labels: {app: kafka}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: kafka
          image: localhost/weir/kafka:dev
          command:
            - sh
            - -ec
            - |
              kafka-run kafka.tools.StorageTool format --ignore-formatted \
                --cluster-id d2Vpci1kZW1vLWNsdXN0ZQ --config /etc/kafka/server.properties
              exec kafka-run kafka.Kafka /etc/kafka/server.properties
          readinessProbe:
            tcpSocket: {port: 9092}
            periodSeconds: 2
          volumeMounts:
            - {name: config, mountPath: /etc/kafka}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: config, configMap: {name: kafka}}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
