# For a Prometheus in the cluster that runs without the Prometheus Operator. It may list and watch pods.
# These two jobs give the labels that the alerts and the dashboard expect.
scrape_configs:
  - job_name: weir-operator
    # Its series about an app carry the app's namespace.
    honor_labels: true
    kubernetes_sd_configs:
      - role: pod
        selectors: [{role: pod, label: app.kubernetes.io/name=weir-operator}]
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: http}
      - {target_label: namespace, source_labels: [__meta_kubernetes_namespace]}
      - {target_label: pod, source_labels: [__meta_kubernetes_pod_name]}
  - job_name: weir-app
    kubernetes_sd_configs:
      - role: pod
        selectors: [{role: pod, label: "weir.dev/app,app.kubernetes.io/managed-by=weir"}]
    relabel_configs:
      - {action: keep, source_labels: [__meta_kubernetes_pod_container_port_name], regex: weir}
      - {target_label: namespace, source_labels: [__meta_kubernetes_namespace]}
      - {target_label: pod, source_labels: [__meta_kubernetes_pod_name]}
      - {target_label: app, source_labels: [__meta_kubernetes_pod_label_weir_dev_app]}
