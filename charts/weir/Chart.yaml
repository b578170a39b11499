apiVersion: v2
name: weir
description: Stateful, exactly-once Kafka stream processing on Kubernetes
type: application
version: 0.2.0
appVersion: 0.2.0
# Native sidecar containers are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
keywords: [kafka, stream-processing, operator]
