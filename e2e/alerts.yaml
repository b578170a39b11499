# Tests of the alerts, for `promtool test rules`. Each has a moment that is too early, and most have series that must stay quiet.
rule_files: [../charts/weir/files/alerts.yaml]
tests:
  - name: an app that is not ready for a quarter of an hour, whatever the reasons, unless that is wanted
    interval: 1m
    input_series:
      - {series: 'weir_app_ready{namespace="shop", app="stuck"}', values: 0x20}
      - {series: 'weir_app_status{namespace="shop", app="stuck", reason="Starting"}', values: 1x7 stale}
      - {series: 'weir_app_status{namespace="shop", app="stuck", reason="PodFailing"}', values: _x8 1x12}
      - {series: 'weir_app_ready{namespace="shop", app="asleep"}', values: 0x20}
      - {series: 'weir_app_status{namespace="shop", app="asleep", reason="Suspended"}', values: 1x20}
      - {series: 'weir_app_ready{namespace="shop", app="edited"}', values: 0x20}
      - {series: 'weir_app_status{namespace="shop", app="edited", reason="Recomputing"}', values: 1x20}
      - {series: 'weir_app_ready{namespace="shop", app="rolled"}', values: 0x10 1x10}
    alert_rule_test:
      - {alertname: WeirAppNotReady, eval_time: 14m, exp_alerts: []}
      - alertname: WeirAppNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, app: stuck}
            exp_annotations:
              summary: "The app shop/stuck is not ready."
              runbook_url: docs/operations.md#apps

  - name: a halted task
    interval: 1m
    input_series:
      - {series: 'weir_app_tasks{namespace="shop", app="bad", state="halted"}', values: 0 1x5}
      - {series: 'weir_app_tasks{namespace="shop", app="good", state="halted"}', values: 0x5}
      - {series: 'weir_app_tasks{namespace="shop", app="good", state="running"}', values: 4x5}
    alert_rule_test:
      - {alertname: WeirTaskHalted, eval_time: 1m, exp_alerts: []}
      - alertname: WeirTaskHalted
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, app: bad}
            exp_annotations:
              summary: "A task of shop/bad has halted, and waits for a person."
              runbook_url: docs/operations.md#tasks

  - name: a task that stays parked
    interval: 1m
    input_series:
      - {series: 'weir_app_tasks{namespace="shop", app="bad", state="parked"}', values: 1x9}
      - {series: 'weir_app_tasks{namespace="shop", app="blip", state="parked"}', values: 1 1 0 1 1 0 1 1 0}
    alert_rule_test:
      - {alertname: WeirTaskParked, eval_time: 4m, exp_alerts: []}
      - alertname: WeirTaskParked
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, app: bad}
            exp_annotations:
              summary: "A task of shop/bad keeps retrying, and processes nothing."
              runbook_url: docs/operations.md#tasks

  - name: a drain that lasts, and a scan that stands still, but not a long one that moves
    interval: 1m
    input_series:
      - {series: 'weir_app_edit{namespace="shop", app="held", phase="draining"}', values: 1x8 0x11}
      - {series: 'weir_app_edit_idle_seconds{namespace="shop", app="held"}', values: 0x20}
      - {series: 'weir_app_edit{namespace="shop", app="still", phase="draining"}', values: 0x20}
      - {series: 'weir_app_edit{namespace="shop", app="still", phase="recomputing"}', values: 1x20}
      - {series: 'weir_app_edit_idle_seconds{namespace="shop", app="still"}', values: 0+60x20}
      - {series: 'weir_app_edit{namespace="shop", app="large", phase="replaying"}', values: 1x20}
      - {series: 'weir_app_edit_idle_seconds{namespace="shop", app="large"}', values: 1x20}
    alert_rule_test:
      - {alertname: WeirEditStuck, eval_time: 4m, exp_alerts: []}
      - alertname: WeirEditStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, app: held, phase: draining}
            exp_annotations:
              summary: "An edit of shop/held is stuck while draining."
              runbook_url: docs/operations.md#apps
      - {alertname: WeirEditStuck, eval_time: 14m, exp_alerts: []}
      - alertname: WeirEditStuck
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, app: still, phase: recomputing}
            exp_annotations:
              summary: "An edit of shop/still is stuck while recomputing."
              runbook_url: docs/operations.md#apps

  - name: lag that is large and grows
    interval: 1m
    input_series:
      - {series: 'weir_app_lag{namespace="shop", app="slow"}', values: 20000+1000x20}
      - {series: 'weir_app_lag{namespace="shop", app="catching-up"}', values: 900000-1000x20}
      - {series: 'weir_app_lag{namespace="shop", app="small"}', values: 0+10x20}
    alert_rule_test:
      - {alertname: WeirLagGrowing, eval_time: 14m, exp_alerts: []}
      - alertname: WeirLagGrowing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, app: slow}
            exp_annotations:
              summary: "The app shop/slow falls further and further behind."
              runbook_url: docs/operations.md#finding-the-reason

  - name: transactions that fail again and again
    interval: 1m
    input_series:
      - {series: 'weir_commit_failures_total{namespace="shop", app="bad", pod="bad-0"}', values: 0+1x20}
      - {series: 'weir_commit_failures_total{namespace="shop", app="once", pod="once-0"}', values: 0 3x20}
    alert_rule_test:
      - {alertname: WeirCommitsFailing, eval_time: 14m, exp_alerts: []}
      - alertname: WeirCommitsFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, app: bad}
            exp_annotations:
              summary: "Transactions of shop/bad keep failing."
              runbook_url: docs/operations.md#tasks

  - name: dead letters, but not late records
    interval: 1m
    input_series:
      - {series: 'weir_task_records_total{namespace="shop", app="bad", outcome="dead_letter"}', values: 0 0 0 1x5}
      - {series: 'weir_task_records_total{namespace="shop", app="good", outcome="late"}', values: 0+9x8}
    alert_rule_test:
      - {alertname: WeirRecordsRejected, eval_time: 2m, exp_alerts: []}
      - alertname: WeirRecordsRejected
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: info, namespace: shop, app: bad}
            exp_annotations:
              summary: "The app shop/bad skips records, or writes dead letters."
              runbook_url: docs/operations.md#finding-the-reason

  - name: late records and null keys, also if a pod counted them before its first scrape
    interval: 1m
    input_series:
      - {series: 'weir_task_records_total{namespace="shop", app="slow", outcome="late"}', values: 0x20 3x30}
      - {series: 'weir_task_records_total{namespace="shop", app="new", outcome="null_key"}', values: _x21 7x29}
      - {series: 'weir_task_records_total{namespace="shop", app="good", outcome="late"}', values: _x21 0x29}
      - {series: 'weir_task_records_total{namespace="shop", app="good", outcome="processed"}', values: 0+9x50}
    alert_rule_test:
      - {alertname: WeirRecordsLate, eval_time: 20m, exp_alerts: []}
      - alertname: WeirRecordsLate
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, app: slow}
            exp_annotations:
              summary: "Records came too late for shop/slow, and its results lack them."
              runbook_url: docs/time.md#late-records
      - alertname: WeirNullKeysDropped
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, app: new}
            exp_annotations:
              summary: "The app shop/new drops records whose key is null."
              runbook_url: docs/time.md#records-with-no-key
      - {alertname: WeirRecordsLate, eval_time: 40m, exp_alerts: []}
      - {alertname: WeirNullKeysDropped, eval_time: 40m, exp_alerts: []}

  - name: a changelog that was written anew before its pod's first scrape
    interval: 1m
    input_series:
      - {series: 'weir_changelog_rewrites_total{namespace="shop", app="trimmed"}', values: _x5 1x80}
      - {series: 'weir_changelog_rewrites_total{namespace="shop", app="whole"}', values: 0x85}
    alert_rule_test:
      - alertname: WeirChangelogRewritten
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, app: trimmed}
            exp_annotations:
              summary: "A changelog of shop/trimmed had lost records. Find what deleted them."
              runbook_url: docs/state.md#changelogs
      - {alertname: WeirChangelogRewritten, eval_time: 80m, exp_alerts: []}

  - name: a task that holds windows open
    interval: 1m
    input_series:
      - {series: 'weir_app_holding_tasks{namespace="shop", app="held"}', values: 1x20}
      - {series: 'weir_app_holding_tasks{namespace="shop", app="restored"}', values: 2x10 0x10}
    alert_rule_test:
      - {alertname: WeirWindowsHeldOpen, eval_time: 14m, exp_alerts: []}
      - alertname: WeirWindowsHeldOpen
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, app: held}
            exp_annotations:
              summary: "A task of shop/held makes no progress, and holds back those behind it."
              runbook_url: docs/time.md#when-windows-stay-open

  - name: a volume with a tenth left
    interval: 1m
    input_series:
      - {series: 'weir_volume_size_bytes{namespace="shop", app="big", pod="big-0"}', values: 100x12}
      - {series: 'weir_volume_free_bytes{namespace="shop", app="big", pod="big-0"}', values: 10x12}
      - {series: 'weir_volume_size_bytes{namespace="shop", app="big", pod="big-1"}', values: 100x12}
      - {series: 'weir_volume_free_bytes{namespace="shop", app="big", pod="big-1"}', values: 20x12}
    alert_rule_test:
      - {alertname: WeirVolumeAlmostFull, eval_time: 9m, exp_alerts: []}
      - alertname: WeirVolumeAlmostFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, app: big, pod: big-0}
            exp_annotations:
              summary: "The volume of shop/big-0 is almost full. Raise storage.size."
              runbook_url: docs/operations.md#tasks

  - name: parked queries, but not a steady flow of new ones
    interval: 1m
    input_series:
      - {series: 'weir_app_queries{namespace="shop", app="host", reason="TooCostly"}', values: 2x20}
      - {series: 'weir_app_queries{namespace="shop", app="host", reason="Starting"}', values: 2x20}
      - {series: 'weir_app_queries{namespace="shop", app="host", reason="Running"}', values: 2x20}
    alert_rule_test:
      - {alertname: WeirQueriesNotReady, eval_time: 14m, exp_alerts: []}
      - alertname: WeirQueriesNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, app: host, reason: TooCostly}
            exp_annotations:
              summary: "Queries in shop are not ready: TooCostly."
              runbook_url: docs/operations.md#queries

  - name: no leader, after a change of leader that is no news
    interval: 1m
    input_series:
      - {series: 'weir_operator_leader{pod="a"}', values: 1 1 stale}
      - {series: 'weir_operator_leader{pod="b"}', values: 0 0 0 1 1 1 1 0x9}
    alert_rule_test:
      - {alertname: WeirOperatorHasNoLeader, eval_time: 11m, exp_alerts: []}
      - alertname: WeirOperatorHasNoLeader
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No replica of the operator leads. Apps keep processing, but no task moves."
              runbook_url: docs/operations.md#finding-the-reason

  - name: a controller that fails half the time
    interval: 1m
    input_series:
      - {series: 'weir_operator_reconciles_total{controller="app", result="ok"}', values: 0+5x20}
      - {series: 'weir_operator_reconciles_total{controller="app", result="error"}', values: 0+5x20}
      - {series: 'weir_operator_reconciles_total{controller="query", result="ok"}', values: 0+99x20}
      - {series: 'weir_operator_reconciles_total{controller="query", result="error"}', values: 0+1x20}
      - {series: 'weir_operator_reconciles_total{controller="connection", result="error"}', values: 0+5x20}
    alert_rule_test:
      - {alertname: WeirReconcilesFailing, eval_time: 14m, exp_alerts: []}
      - alertname: WeirReconcilesFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, controller: app}
            exp_annotations:
              summary: "The operator's app controller keeps failing. Read its log."
              runbook_url: docs/operations.md#finding-the-reason

  - name: a connection that stays down
    interval: 1m
    input_series:
      - {series: 'weir_connection_ready{connection="down"}', values: 0x9}
      - {series: 'weir_connection_ready{connection="up"}', values: 1x9}
    alert_rule_test:
      - {alertname: WeirConnectionNotReady, eval_time: 4m, exp_alerts: []}
      - alertname: WeirConnectionNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, connection: down}
            exp_annotations:
              summary: "The operator cannot use the KafkaConnection down."
              runbook_url: docs/operations.md#connections

  - name: topics that are not ready, though their connection is
    interval: 1m
    input_series:
      - {series: 'weir_topics{connection="up", ready="false"}', values: 1x20}
      - {series: 'weir_connection_ready{connection="up"}', values: 1x20}
      - {series: 'weir_topics{connection="down", ready="false"}', values: 9x20}
      - {series: 'weir_connection_ready{connection="down"}', values: 0x20}
    alert_rule_test:
      - {alertname: WeirTopicsNotReady, eval_time: 14m, exp_alerts: []}
      - alertname: WeirTopicsNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, connection: up}
            exp_annotations:
              summary: "Topics on up are not as declared."
              runbook_url: docs/operations.md#topics

  - name: topics that are less durable than was asked for and the cluster allows
    interval: 1m
    input_series:
      - {series: 'weir_topics_not_durable{connection="thin", reason="TooFewReplicas"}', values: 1x40}
      - {series: 'weir_topics_not_durable{connection="laptop", reason="TooFewReplicas"}', values: 0x40}
      - {series: 'weir_topics_not_durable{connection="laptop", reason="TooFewBrokers"}', values: 9x40}
      - {series: 'weir_topics_not_durable{connection="cheap", reason="LoweredBySpec"}', values: 9x40}
      - {series: 'weir_topics_not_durable{connection="down", reason="UnderReplicated"}', values: 9x40}
      - {series: 'weir_connection_ready{connection="down"}', values: 0x40}
    alert_rule_test:
      - {alertname: WeirTopicsNotDurable, eval_time: 29m, exp_alerts: []}
      - alertname: WeirTopicsNotDurable
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, connection: thin}
            exp_annotations:
              summary: "Topics on thin could lose records with one broker."
              runbook_url: docs/operations.md#topics

  - name: a reaper that stands still, though its connection works
    interval: 1m
    input_series:
      - {series: 'weir_reaper_halted{connection="up"}', values: 1x35}
      - {series: 'weir_connection_ready{connection="up"}', values: 1x35}
      - {series: 'weir_reaper_halted{connection="down"}', values: 1x35}
      - {series: 'weir_connection_ready{connection="down"}', values: 0x35}
    alert_rule_test:
      - {alertname: WeirReaperHalted, eval_time: 29m, exp_alerts: []}
      - alertname: WeirReaperHalted
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, connection: up}
            exp_annotations:
              summary: "The reaper of up is paused or halted, or its breaker is open."
              runbook_url: docs/operations.md#orphans

  - name: a deletion that is put off for over an hour
    interval: 1m
    input_series:
      - {series: 'weir_reaper_longest_hold_seconds{connection="default"}', values: 3400+60x9}
    alert_rule_test:
      - {alertname: WeirDeletionHeld, eval_time: 3m, exp_alerts: []}
      - alertname: WeirDeletionHeld
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, connection: default}
            exp_annotations:
              summary: "A topic on default is due for deletion, and still in use."
              runbook_url: docs/operations.md#orphans

  - name: a lost volume that stays without proof
    interval: 1m
    input_series:
      - {series: 'weir_app_status{namespace="shop", app="stuck", reason="VolumeKept"}', values: 1x9}
      - {series: 'weir_app_status{namespace="shop", app="proven", reason="VolumeKept"}', values: 1x2 stale}
      - {series: 'weir_app_status{namespace="shop", app="proven", reason="Running"}', values: _x3 1x6}
    alert_rule_test:
      - {alertname: WeirVolumeKept, eval_time: 4m, exp_alerts: []}
      - alertname: WeirVolumeKept
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, app: stuck}
            exp_annotations:
              summary: "A volume of shop/stuck is on a lost node, and may hold the only good copy."
              runbook_url: docs/operations.md#apps

  - name: many nodes that stay down
    interval: 1m
    input_series:
      - {series: 'weir_force_deletion_stopped{pod="leader"}', values: 0 1x12 0x3}
    alert_rule_test:
      - {alertname: WeirManyNodesDown, eval_time: 10m, exp_alerts: []}
      - alertname: WeirManyNodesDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: So many nodes are down that the operator replaces none of their pods.
              runbook_url: docs/operations.md#apps
      - {alertname: WeirManyNodesDown, eval_time: 15m, exp_alerts: []}

  - name: a topic that was lost, until that is acknowledged
    interval: 1m
    input_series:
      - {series: 'weir_topics_with_lost_records{connection="default"}', values: 0 0 1 1 0}
      - {series: 'weir_topics_with_lost_records{connection="whole"}', values: 0x4}
    alert_rule_test:
      - {alertname: WeirTopicRecordsLost, eval_time: 1m, exp_alerts: []}
      - alertname: WeirTopicRecordsLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, connection: default}
            exp_annotations:
              summary: "A topic on default was lost and replaced. kubectl weir status -A names it."
              runbook_url: docs/topics.md#a-lost-topic
      - {alertname: WeirTopicRecordsLost, eval_time: 4m, exp_alerts: []}
