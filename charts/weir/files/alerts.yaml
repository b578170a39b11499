# Prometheus rules. Their tests are in e2e/alerts.yaml.
groups:
  - name: weir-apps
    rules:
      - alert: WeirAppNotReady
        expr: >-
          max by (namespace, app) (weir_app_ready) == 0
          unless on (namespace, app) weir_app_status{reason=~"Suspended|ScaledToZero|Recomputing|Replaying"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The app {{ $labels.namespace }}/{{ $labels.app }} is not ready."
          runbook_url: docs/operations.md#apps
      - alert: WeirTaskHalted
        expr: sum by (namespace, app) (weir_app_tasks{state="halted"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A task of {{ $labels.namespace }}/{{ $labels.app }} has halted, and waits for a person."
          runbook_url: docs/operations.md#tasks
      - alert: WeirTaskParked
        expr: sum by (namespace, app) (weir_app_tasks{state="parked"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A task of {{ $labels.namespace }}/{{ $labels.app }} keeps retrying, and processes nothing."
          runbook_url: docs/operations.md#tasks
      # A drain holds inputs back, and so must be short. The other phases may take hours, as long as they move.
      - alert: WeirEditStuck
        expr: >-
          max by (namespace, app, phase) (
          weir_app_edit{phase="draining"} == 1
          or (weir_app_edit == 1 and on (namespace, app) weir_app_edit_idle_seconds > 600)
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An edit of {{ $labels.namespace }}/{{ $labels.app }} is stuck while {{ $labels.phase }}."
          runbook_url: docs/operations.md#apps
      - alert: WeirLagGrowing
        expr: max by (namespace, app) (weir_app_lag > 10000 and deriv(weir_app_lag[10m]) > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The app {{ $labels.namespace }}/{{ $labels.app }} falls further and further behind."
          runbook_url: docs/operations.md#finding-the-reason
      - alert: WeirCommitsFailing
        expr: sum by (namespace, app) (increase(weir_commit_failures_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Transactions of {{ $labels.namespace }}/{{ $labels.app }} keep failing."
          runbook_url: docs/operations.md#tasks
      - alert: WeirRecordsRejected
        expr: sum by (namespace, app) (increase(weir_task_records_total{outcome=~"skipped|dead_letter"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "The app {{ $labels.namespace }}/{{ $labels.app }} skips records, or writes dead letters."
          runbook_url: docs/operations.md#finding-the-reason
      # A series may have counted before its first scrape, which increase() does not see.
      - alert: WeirRecordsLate
        expr: >-
          sum by (namespace, app) (
          increase(weir_task_records_total{outcome="late"}[15m]) > 0
          or (weir_task_records_total{outcome="late"} unless weir_task_records_total{outcome="late"} offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Records came too late for {{ $labels.namespace }}/{{ $labels.app }}, and its results lack them."
          runbook_url: docs/time.md#late-records
      - alert: WeirChangelogRewritten
        expr: >-
          sum by (namespace, app) (
          increase(weir_changelog_rewrites_total[1h]) > 0
          or (weir_changelog_rewrites_total unless weir_changelog_rewrites_total offset 1h)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "A changelog of {{ $labels.namespace }}/{{ $labels.app }} had lost records. Find what deleted them."
          runbook_url: docs/state.md#changelogs
      - alert: WeirNullKeysDropped
        expr: >-
          sum by (namespace, app) (
          increase(weir_task_records_total{outcome="null_key"}[15m]) > 0
          or (weir_task_records_total{outcome="null_key"} unless weir_task_records_total{outcome="null_key"} offset 15m)
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "The app {{ $labels.namespace }}/{{ $labels.app }} drops records whose key is null."
          runbook_url: docs/time.md#records-with-no-key
      - alert: WeirWindowsHeldOpen
        expr: max by (namespace, app) (weir_app_holding_tasks) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A task of {{ $labels.namespace }}/{{ $labels.app }} makes no progress, and holds back those behind it."
          runbook_url: docs/time.md#when-windows-stay-open
      - alert: WeirVolumeAlmostFull
        expr: min by (namespace, app, pod) (weir_volume_free_bytes / weir_volume_size_bytes) < 0.15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The volume of {{ $labels.namespace }}/{{ $labels.pod }} is almost full. Raise storage.size."
          runbook_url: docs/operations.md#tasks
      - alert: WeirVolumeKept
        expr: max by (namespace, app) (weir_app_status{reason="VolumeKept"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A volume of {{ $labels.namespace }}/{{ $labels.app }} is on a lost node, and may hold the only good copy."
          runbook_url: docs/operations.md#apps
      - alert: WeirQueriesNotReady
        expr: sum by (namespace, app, reason) (weir_app_queries{reason!~"Running|Starting|CreatingTopics|Deleting"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Queries in {{ $labels.namespace }} are not ready: {{ $labels.reason }}."
          runbook_url: docs/operations.md#queries

  - name: weir-operator
    rules:
      - alert: WeirOperatorHasNoLeader
        expr: absent(weir_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the operator leads. Apps keep processing, but no task moves.
          runbook_url: docs/operations.md#finding-the-reason
      - alert: WeirManyNodesDown
        expr: max(weir_force_deletion_stopped) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: So many nodes are down that the operator replaces none of their pods.
          runbook_url: docs/operations.md#apps
      - alert: WeirReconcilesFailing
        expr: >-
          sum by (controller) (rate(weir_operator_reconciles_total{controller=~"app|query", result="error"}[5m]))
          / sum by (controller) (rate(weir_operator_reconciles_total[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The operator's {{ $labels.controller }} controller keeps failing. Read its log."
          runbook_url: docs/operations.md#finding-the-reason
      - alert: WeirConnectionNotReady
        expr: max by (connection) (weir_connection_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The operator cannot use the KafkaConnection {{ $labels.connection }}."
          runbook_url: docs/operations.md#connections
      - alert: WeirTopicsNotReady
        expr: >-
          max by (connection) (weir_topics{ready="false"}) > 0
          unless on (connection) weir_connection_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Topics on {{ $labels.connection }} are not as declared."
          runbook_url: docs/operations.md#topics
      - alert: WeirTopicRecordsLost
        expr: max by (connection) (weir_topics_with_lost_records) > 0
        labels: {severity: critical}
        annotations:
          summary: "A topic on {{ $labels.connection }} was lost and replaced. kubectl weir status -A names it."
          runbook_url: docs/topics.md#a-lost-topic
      - alert: WeirTopicsNotDurable
        expr: >-
          max by (connection) (weir_topics_not_durable{reason!~"LoweredBySpec|TooFewBrokers"}) > 0
          unless on (connection) weir_connection_ready == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Topics on {{ $labels.connection }} could lose records with one broker."
          runbook_url: docs/operations.md#topics
      - alert: WeirReaperHalted
        expr: >-
          max by (connection) (weir_reaper_halted) == 1
          unless on (connection) weir_connection_ready == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The reaper of {{ $labels.connection }} is paused or halted, or its breaker is open."
          runbook_url: docs/operations.md#orphans
      - alert: WeirDeletionHeld
        expr: max by (connection) (weir_reaper_longest_hold_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: "A topic on {{ $labels.connection }} is due for deletion, and still in use."
          runbook_url: docs/operations.md#orphans
