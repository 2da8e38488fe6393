# promtool test rules dashboards/alerts_test.yml
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: a rail that stays down fires, and a blink does not
    interval: 1m
    input_series:
      - series: railscope_rail_paths{instance="a", job_id="7", rail="eth1", state="down"}
        values: 0 2 2 0
      - series: railscope_rail_paths{instance="a", job_id="7", rail="eth2", state="down"}
        values: 0 0 1 0
      - series: railscope_rail_paths{instance="a", job_id="7", rail="eth3", state="up"}
        values: 2x3
    alert_rule_test:
      - { alertname: RailscopeRailDown, eval_time: 1m }
      - alertname: RailscopeRailDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: eth1 }
            exp_annotations:
              summary: eth1 on a has 2 paths down in job 7.
              runbook: docs/runbook.md#railscoperaildown
      - { alertname: RailscopeRailDown, eval_time: 3m }

  - name: a slow rail fires; a half-speed, an idle and a dead one, and a uniformly slow job, do not
    interval: 1m
    input_series:
      - series: railscope_rail_measured_bytes_per_second{instance="a", job_id="7", rail="good"}
        values: 1000x10
      - series: railscope_rail_measured_bytes_per_second{instance="a", job_id="7", rail="slow"}
        values: 100x10
      - series: railscope_rail_measured_bytes_per_second{instance="a", job_id="7", rail="half"}
        values: 500x10
      - series: railscope_rail_measured_bytes_per_second{instance="a", job_id="7", rail="idle"}
        values: 100x10
      - series: railscope_rail_measured_bytes_per_second{instance="a", job_id="7", rail="dead"}
        values: 100x10
      - series: railscope_rail_measured_bytes_per_second{instance="a", job_id="8", rail="idle"}
        values: 1000x10
      - series: railscope_rail_measured_bytes_per_second{instance="a", job_id="8", rail="good"}
        values: 10x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", rail="good"}
        values: 0+600x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", rail="slow"}
        values: 0+600x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", rail="half"}
        values: 0+600x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", rail="idle"}
        values: 600x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", rail="dead"}
        values: 0+600x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="8", rail="good"}
        values: 0+600x10
      - series: railscope_rail_paths{instance="a", job_id="7", rail="dead", state="down"}
        values: 1x10
    alert_rule_test:
      - { alertname: RailscopeRailSlow, eval_time: 4m }
      - alertname: RailscopeRailSlow
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: slow }
            exp_annotations:
              summary: slow on a runs at 10% of the best rail in job 7.
              runbook: docs/runbook.md#railscoperailslow

  - name: three outages are flapping, and one outage toward many peers is not
    interval: 1m
    input_series:
      - series: railscope_rail_failovers_total{instance="a", job_id="7", rail="eth1"}
        values: 0 1 1 2 2 3x25
      - series: railscope_rail_failovers_total{instance="a", job_id="7", rail="eth2"}
        values: 0 0 40x25
    alert_rule_test:
      - { alertname: RailscopeRailFlapping, eval_time: 4m }
      - alertname: RailscopeRailFlapping
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: eth1 }
            exp_annotations:
              summary: eth1 on a failed over on 3 occasions in 15 minutes in job 7.
              runbook: docs/runbook.md#railscoperailflapping
      - { alertname: RailscopeRailFlapping, eval_time: 25m }

  - name: a lasting wait fires, and a checkpoint's does not
    interval: 1m
    input_series:
      - series: railscope_connection_stuck_seconds{instance="a", job_id="7", rank="0", comm="0x1", peer="b/rank1", stage="connected", reason="peer_silent"}
        values: 30+60x3
      - series: railscope_connection_stuck_seconds{instance="a", job_id="8", rank="0", comm="0x2", peer="b/rank1", stage="connected", reason="peer_not_sending"}
        values: 30 90 stale
    alert_rule_test:
      - { alertname: RailscopeConnectionStuck, eval_time: 1m }
      - alertname: RailscopeConnectionStuck
        eval_time: 2m
        exp_alerts:
          - exp_labels:
              { severity: critical, instance: a, job_id: "7", rank: "0", comm: "0x1", peer: b/rank1, stage: connected, reason: peer_silent }
            exp_annotations:
              summary: "Rank 0 of job 7 has waited 2m 30s for b/rank1: peer_silent in stage connected."
              runbook: docs/runbook.md#railscopeconnectionstuck

  - name: a misrouted path fires, and one that times out does not
    interval: 1m
    input_series:
      - series: railscope_path_unhealthy_seconds{instance="a", job_id="7", rail="eth1", result="wrong_interface"}
        values: 5+60x2
      - series: railscope_path_unhealthy_seconds{instance="a", job_id="7", rail="eth2", result="timeout"}
        values: 5+60x2
    alert_rule_test:
      - alertname: RailscopeWrongInterface
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: eth1 }
            exp_annotations:
              summary: Traffic of eth1 on a uses another interface in job 7.
              runbook: docs/runbook.md#railscopewronginterface

  - name: a rail left out for misrouting fires until the job ends; one with a good path does not
    interval: 1m
    input_series:
      - series: railscope_probes_total{instance="a", job_id="7", rail="eth0", result="wrong_interface"}
        values: 2x3
      - series: railscope_probes_total{instance="a", job_id="7", rail="eth1", result="wrong_interface"}
        values: 2x3
      - series: railscope_rail_paths{instance="a", job_id="7", rail="eth0", state="up"}
        values: 1 1 1 0
      - series: railscope_rail_paths{instance="a", job_id="7", rail="eth1", state="up"}
        values: 0x3
    alert_rule_test:
      - alertname: RailscopeWrongInterface
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: eth1 }
            exp_annotations:
              summary: Traffic of eth1 on a uses another interface in job 7.
              runbook: docs/runbook.md#railscopewronginterface
      - { alertname: RailscopeWrongInterface, eval_time: 3m }

  - name: a mismatch fires on a path that is down or a rail that is left out, and not on a rail in use
    interval: 1m
    input_series:
      - series: railscope_path_unhealthy_seconds{instance="a", job_id="7", rail="ib0", result="link_layer_mismatch"}
        values: 5+60x2
      - series: railscope_path_unhealthy_seconds{instance="a", job_id="7", rail="ib1", result="partition_mismatch"}
        values: 5+60x2
      - series: railscope_probes_total{instance="a", job_id="7", rail="ib2", result="gid_family_mismatch"}
        values: 2x2
      - series: railscope_probes_total{instance="a", job_id="7", rail="ib3", result="roce_version_mismatch"}
        values: 2x2
      - series: railscope_path_unhealthy_seconds{instance="a", job_id="7", rail="ib4", result="version_mismatch"}
        values: 5+60x2
      - series: railscope_probes_total{instance="a", job_id="7", rail="ib5", result="link_layer_mismatch"}
        values: 2x2
      - series: railscope_rail_paths{instance="a", job_id="7", rail="ib5", state="up"}
        values: 1x2
    alert_rule_test:
      - alertname: RailscopeAddressMismatch
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: ib0, result: link_layer_mismatch }
            exp_annotations:
              summary: "ib0 on a cannot talk to a peer's port in job 7: link_layer_mismatch. Compare the hosts' NCCL_IB_* settings."
              runbook: docs/runbook.md#railscopeaddressmismatch
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: ib1, result: partition_mismatch }
            exp_annotations:
              summary: "ib1 on a cannot talk to a peer's port in job 7: partition_mismatch. Compare the hosts' NCCL_IB_* settings."
              runbook: docs/runbook.md#railscopeaddressmismatch
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: ib2, result: gid_family_mismatch }
            exp_annotations:
              summary: "ib2 on a cannot talk to a peer's port in job 7: gid_family_mismatch. Compare the hosts' NCCL_IB_* settings."
              runbook: docs/runbook.md#railscopeaddressmismatch
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: ib3, result: roce_version_mismatch }
            exp_annotations:
              summary: "ib3 on a cannot talk to a peer's port in job 7: roce_version_mismatch. Compare the hosts' NCCL_IB_* settings."
              runbook: docs/runbook.md#railscopeaddressmismatch

  - name: a failed start fires on its first sample
    interval: 1m
    input_series:
      - series: railscope_init_failures_total{instance="a", job_id="7", rank="0", reason="no_rails"}
        values: _ 1
      - series: railscope_init_failures_total{instance="a", job_id="7", rank="1", reason="no_rails"}
        values: _ 1
      - series: railscope_init_failures_total{instance="a", job_id="8", rank="0", reason="no_rails"}
        values: 0 0
    alert_rule_test:
      - alertname: RailscopePluginFailedToStart
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, job_id: "7", reason: no_rails }
            exp_annotations:
              summary: The plugin failed to start in 2 processes of job 7 on a (no_rails); NCCL may have fallen back to sockets.
              runbook: docs/runbook.md#railscopepluginfailedtostart

  - name: a stopped process fires, and a killed one does not
    interval: 1m
    input_series:
      - series: railscope_process_state{instance="a", job_id="7", rank="3", state="stopped"}
        values: 1x3
      - series: railscope_process_state{instance="a", job_id="7", rank="4", state="stopped"}
        values: 0x3
      - series: railscope_process_state{instance="a", job_id="7", rank="4", state="killed"}
        values: 1x3
    alert_rule_test:
      - alertname: RailscopeProcessStopped
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, job_id: "7", rank: "3" }
            exp_annotations:
              summary: Rank 3 of job 7 on a is alive but not running.
              runbook: docs/runbook.md#railscopeprocessstopped

  - name: a dead exporter fires, and a restart or another job's target does not
    interval: 1m
    input_series:
      - { series: 'up{job="railscope", instance="a"}', values: 1 0 0 0 }
      - { series: 'up{job="railscope", instance="b"}', values: 1 1 1 0 }
      - { series: 'up{job="node", instance="c"}', values: 0 0 0 0 }
    alert_rule_test:
      - alertname: RailscopeExporterDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, job: railscope, instance: a }
            exp_annotations:
              summary: The exporter on a cannot be scraped.
              runbook: docs/runbook.md#railscopeexporterdown

  - name: lasting trouble with files or with the directory fires
    interval: 1m
    input_series:
      - { series: 'railscope_exporter_files_skipped{instance="a", reason="other_version"}', values: 1x20 }
      - { series: 'railscope_exporter_state_dir_readable{instance="b"}', values: 0x20 }
      - { series: 'railscope_exporter_files_skipped{instance="c", reason="changing"}', values: 0x14 1 0x5 }
      - { series: 'railscope_exporter_state_dir_readable{instance="c"}', values: 1x20 }
    alert_rule_test:
      - alertname: RailscopeStateUnreadable
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: info, instance: a }
            exp_annotations:
              summary: The exporter on a cannot read some state files, so processes may be missing.
              runbook: docs/runbook.md#railscopestateunreadable
          - exp_labels: { severity: info, instance: b }
            exp_annotations:
              summary: The exporter on b cannot read some state files, so processes may be missing.
              runbook: docs/runbook.md#railscopestateunreadable

  - name: a dead NIC fires on its own host, and neither at its peer nor as a standby
    interval: 1m
    input_series:
      - series: railscope_process_info{instance="a", job_id="7", process="a", host="a"}
        values: 1x20
      - series: railscope_rail_info{instance="a", job_id="7", process="a", rail="r0", role="own", condition="ready"}
        values: 1x20
      - series: railscope_rail_down{instance="a", job_id="7", process="a", rail="r0", role="own"}
        values: 1x20
      - series: railscope_rail_paths{instance="a", job_id="7", process="a", rail="r0", role="own", state="down"}
        values: 1x20
      - series: railscope_path_unhealthy_seconds{instance="a", job_id="7", process="a", rail="r0", role="own", peer="b/rank1", peer_rail="r0", state="down"}
        values: 5+60x20
      - series: railscope_process_info{instance="b", job_id="7", process="b", host="b"}
        values: 1x20
      - series: railscope_rail_info{instance="b", job_id="7", process="b", rail="r0", role="own", condition="ready"}
        values: 1x20
      - series: railscope_rail_down{instance="b", job_id="7", process="b", rail="r0", role="own"}
        values: 0x20
      - series: railscope_rail_paths{instance="b", job_id="7", process="b", rail="r0", role="own", state="down"}
        values: 1x20
      - series: railscope_path_unhealthy_seconds{instance="b", job_id="7", process="b", rail="r0", role="own", peer="a/rank1", peer_rail="r0", state="down"}
        values: 5+60x20
      - series: railscope_rail_paths{instance="b", job_id="7", process="b", device="1", rail="r0", role="standby", state="down"}
        values: 1x20
      - series: railscope_rail_failovers_total{instance="a", job_id="7", process="a", rail="r0", role="own"}
        values: 0 1 2 3x17
      - series: railscope_rail_failovers_total{instance="b", job_id="7", process="b", rail="r0", role="own"}
        values: 0 1 2 3x17
      - series: railscope_device_protection{instance="a", job_id="7", process="a", rail="r0", state="borrowing"}
        values: 1x20
      - series: railscope_device_protection{instance="b", job_id="7", process="b", rail="r0", state="borrowing"}
        values: 0x20
    alert_rule_test:
      - alertname: RailscopeRailDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: r0 }
            exp_annotations:
              summary: "r0 on a has 1 paths down in job 7."
              runbook: docs/runbook.md#railscoperaildown
      - { alertname: RailscopePathDown, eval_time: 5m }
      - alertname: RailscopeRailFlapping
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: r0 }
            exp_annotations:
              summary: "r0 on a failed over on 3 occasions in 15 minutes in job 7."
              runbook: docs/runbook.md#railscoperailflapping
      - alertname: RailscopeDeviceBorrowing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: r0 }
            exp_annotations:
              summary: "The device of r0 on a runs on standby rails in job 7."
              runbook: docs/runbook.md#railscopedeviceborrowing

  - name: a NIC with no link from the start fires, although it has no paths
    interval: 1m
    input_series:
      - series: railscope_process_info{instance="a", job_id="7", process="a", host="a"}
        values: 1x20
      - series: railscope_rail_info{instance="a", job_id="7", process="a", rail="r0", role="own", condition="link_down"}
        values: 1x20
      - series: railscope_rail_down{instance="a", job_id="7", process="a", rail="r0", role="own"}
        values: 1x20
    alert_rule_test:
      - alertname: RailscopeRailDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: r0 }
            exp_annotations:
              summary: "r0 on a is down in job 7."
              runbook: docs/runbook.md#railscoperaildown

  - name: a silent fault between two NICs with no other peer names both ends
    interval: 1m
    input_series:
      - series: railscope_process_info{instance="a", job_id="7", process="a", host="a"}
        values: 1x20
      - series: railscope_rail_info{instance="a", job_id="7", process="a", rail="r0", role="own", condition="ready"}
        values: 1x20
      - series: railscope_rail_down{instance="a", job_id="7", process="a", rail="r0", role="own"}
        values: 1x20
      - series: railscope_rail_paths{instance="a", job_id="7", process="a", rail="r0", role="own", state="down"}
        values: 1x20
      - series: railscope_path_unhealthy_seconds{instance="a", job_id="7", process="a", rail="r0", role="own", peer="b/rank1", peer_rail="r0", state="down"}
        values: 5+60x20
      - series: railscope_process_info{instance="b", job_id="7", process="b", host="b"}
        values: 1x20
      - series: railscope_rail_info{instance="b", job_id="7", process="b", rail="r0", role="own", condition="ready"}
        values: 1x20
      - series: railscope_rail_down{instance="b", job_id="7", process="b", rail="r0", role="own"}
        values: 1x20
      - series: railscope_rail_paths{instance="b", job_id="7", process="b", rail="r0", role="own", state="down"}
        values: 1x20
      - series: railscope_path_unhealthy_seconds{instance="b", job_id="7", process="b", rail="r0", role="own", peer="a/rank1", peer_rail="r0", state="down"}
        values: 5+60x20
    alert_rule_test:
      - alertname: RailscopeRailDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: r0 }
            exp_annotations:
              summary: "r0 on a has 1 paths down in job 7. Its link to r0 of b is down at both ends, and the fault may lie at either."
              runbook: docs/runbook.md#railscoperaildown
          - exp_labels: { severity: warning, instance: b, job_id: "7", rail: r0 }
            exp_annotations:
              summary: "r0 on b has 1 paths down in job 7. Its link to r0 of a is down at both ends, and the fault may lie at either."
              runbook: docs/runbook.md#railscoperaildown
      - { alertname: RailscopePathDown, eval_time: 5m }

  - name: a path between two sound NICs fires as a path
    interval: 1m
    input_series:
      - series: railscope_process_info{instance="a", job_id="7", process="a", host="a"}
        values: 1x20
      - series: railscope_rail_info{instance="a", job_id="7", process="a", rail="r0", role="own", condition="ready"}
        values: 1x20
      - series: railscope_rail_down{instance="a", job_id="7", process="a", rail="r0", role="own"}
        values: 0x20
      - series: railscope_rail_paths{instance="a", job_id="7", process="a", rail="r0", role="own", state="down"}
        values: 1x20
      - series: railscope_path_unhealthy_seconds{instance="a", job_id="7", process="a", rail="r0", role="own", peer="b/rank1", peer_rail="r0", state="down"}
        values: 5+60x20
      - series: railscope_process_info{instance="b", job_id="7", process="b", host="b"}
        values: 1x20
      - series: railscope_rail_info{instance="b", job_id="7", process="b", rail="r0", role="own", condition="ready"}
        values: 1x20
      - series: railscope_rail_down{instance="b", job_id="7", process="b", rail="r0", role="own"}
        values: 0x20
    alert_rule_test:
      - { alertname: RailscopeRailDown, eval_time: 5m }
      - alertname: RailscopePathDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: r0, peer_host: b, peer_rail: r0 }
            exp_annotations:
              summary: "The path from r0 on a to r0 of b is down in job 7, and neither NIC is known to be."
              runbook: docs/runbook.md#railscopepathdown

  - name: an unprotected device and an unusable standby wake nobody
    interval: 1m
    input_series:
      - series: railscope_device_protection{instance="a", job_id="7", process="a", rail="r0", state="unprotected"}
        values: 1x20
      - series: railscope_device_protection{instance="b", job_id="7", process="b", rail="r0", state="unprotected"}
        values: 0x20
      - series: railscope_rail_info{instance="a", job_id="7", process="a", rail="r1", role="standby", condition="no_memory_access"}
        values: 1x20
      - series: railscope_rail_info{instance="a", job_id="7", process="a", rail="r2", role="standby", condition="ready"}
        values: 1x20
    alert_rule_test:
      - { alertname: RailscopeDeviceUnprotected, eval_time: 5m }
      - alertname: RailscopeDeviceUnprotected
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: info, instance: a, job_id: "7" }
            exp_annotations:
              summary: "One dead NIC on a would end job 7: 1 devices there have no second working rail."
              runbook: docs/runbook.md#railscopedeviceunprotected
      - alertname: RailscopeStandbyUnusable
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: info, instance: a, job_id: "7", rail: r1, condition: no_memory_access }
            exp_annotations:
              summary: "r1 on a cannot serve as a standby in job 7: no_memory_access."
              runbook: docs/runbook.md#railscopestandbyunusable

  - name: a standby is neither slow, misrouted nor mismatched
    interval: 1m
    input_series:
      - series: railscope_rail_measured_bytes_per_second{instance="a", job_id="7", process="a", rail="r0", role="own"}
        values: 1000x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", process="a", rail="r0", role="own"}
        values: 0+600x10
      - series: railscope_rail_measured_bytes_per_second{instance="a", job_id="7", process="a", rail="r1", role="standby"}
        values: 1000x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", process="a", rail="r1", role="standby"}
        values: 0+600x10
      - series: railscope_rail_measured_bytes_per_second{instance="a", job_id="7", process="a", rail="r2", role="standby"}
        values: 10x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", process="a", rail="r2", role="standby"}
        values: 0+600x10
      - series: railscope_rail_paths{instance="a", job_id="7", process="a", rail="r0", role="own", state="up"}
        values: 1x10
      - series: railscope_probes_total{instance="a", job_id="7", process="a", rail="r3", role="standby", result="wrong_interface"}
        values: 2x10
      - series: railscope_probes_total{instance="a", job_id="7", process="a", rail="r3", role="standby", result="link_layer_mismatch"}
        values: 2x10
    alert_rule_test:
      - { alertname: RailscopeRailSlow, eval_time: 8m }
      - { alertname: RailscopeWrongInterface, eval_time: 8m }
      - { alertname: RailscopeAddressMismatch, eval_time: 8m }
