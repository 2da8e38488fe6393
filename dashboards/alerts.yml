groups:
  - name: railscope
    rules:
      - alert: RailscopeRailDown
        expr: sum by (instance, job_id, rail) (railscope_rail_paths{state="down"}) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} has {{ $value }} paths down in job {{ $labels.job_id }}."
          runbook: docs/runbook.md#railscoperaildown

      # Byte rates cannot find a slow rail, because a collective waits for its slowest part. The
      # measured rate counts only the time in which a rail had something to deliver. It stands
      # still on a rail without traffic, which is therefore neither blamed nor a yardstick.
      - record: railscope:rail_measured_bytes_per_second:avg2m
        expr: |
          avg_over_time(railscope_rail_measured_bytes_per_second[2m]) > 0
          and rate(railscope_rail_sent_bytes_total[2m]) > 0

      - alert: RailscopeRailSlow
        expr: |
          min by (instance, job_id, rail) (
            railscope:rail_measured_bytes_per_second:avg2m
            / ignoring (rail) group_left
            max without (rail) (railscope:rail_measured_bytes_per_second:avg2m)
          ) < 0.3
          unless on (instance, job_id, rail) railscope_rail_paths{state="down"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} runs at {{ $value | humanizePercentage }} of the best rail in job {{ $labels.job_id }}."
          runbook: docs/runbook.md#railscoperailslow

      # One outage takes down a path to every peer, so this counts occasions, not failovers.
      - alert: RailscopeRailFlapping
        expr: max by (instance, job_id, rail) (changes(railscope_rail_failovers_total[15m])) >= 3
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} failed over on {{ $value }} occasions in 15 minutes in job {{ $labels.job_id }}."
          runbook: docs/runbook.md#railscoperailflapping

      - alert: RailscopeConnectionStuck
        expr: max by (instance, job_id, rank, comm, peer, stage, reason) (railscope_connection_stuck_seconds)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Rank {{ $labels.rank }} of job {{ $labels.job_id }} has waited {{ $value | humanizeDuration }} for {{ $labels.peer }}: {{ $labels.reason }} in stage {{ $labels.stage }}."
          runbook: docs/runbook.md#railscopeconnectionstuck

      # A misrouted rail that was found automatically is left out, and has no paths to be unhealthy.
      # Its probes tell of it, for as long as its process has paths on other rails.
      - alert: RailscopeWrongInterface
        expr: |
          group by (instance, job_id, rail) (
            railscope_path_unhealthy_seconds{result="wrong_interface"}
            or (
              railscope_probes_total{result="wrong_interface"} > 0
              unless on (instance, process, device, rail) railscope_rail_paths > 0
              and on (instance, process, device) railscope_rail_paths > 0
            )
          )
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Traffic of {{ $labels.rail }} on {{ $labels.instance }} uses another interface in job {{ $labels.job_id }}."
          runbook: docs/runbook.md#railscopewronginterface

      # As above, a rail that was left out shows only in its probes. A rail that has a path may well
      # mismatch the peer's other rails.
      - alert: RailscopeAddressMismatch
        expr: |
          group by (instance, job_id, rail, result) (
            railscope_path_unhealthy_seconds{result=~"(link_layer|partition|gid_family|roce_version)_mismatch"}
            or (
              railscope_probes_total{result=~"(link_layer|partition|gid_family|roce_version)_mismatch"} > 0
              unless on (instance, process, device, rail) railscope_rail_paths > 0
              and on (instance, process, device) railscope_rail_paths > 0
            )
          )
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} cannot talk to a peer's port in job {{ $labels.job_id }}: {{ $labels.result }}. Compare the hosts' NCCL_IB_* settings."
          runbook: docs/runbook.md#railscopeaddressmismatch

      # The series is born at 1, so increase() would never see it.
      - alert: RailscopePluginFailedToStart
        expr: count by (instance, job_id, reason) (railscope_init_failures_total > 0)
        labels:
          severity: critical
        annotations:
          summary: "The plugin failed to start in {{ $value }} processes of job {{ $labels.job_id }} on {{ $labels.instance }} ({{ $labels.reason }}); NCCL may have fallen back to sockets."
          runbook: docs/runbook.md#railscopepluginfailedtostart

      - alert: RailscopeProcessStopped
        expr: max by (instance, job_id, rank) (railscope_process_state{state="stopped"}) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Rank {{ $labels.rank }} of job {{ $labels.job_id }} on {{ $labels.instance }} is alive but not running."
          runbook: docs/runbook.md#railscopeprocessstopped

      - alert: RailscopeExporterDown
        expr: up{job="railscope"} == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The exporter on {{ $labels.instance }} cannot be scraped."
          runbook: docs/runbook.md#railscopeexporterdown

      - alert: RailscopeStateUnreadable
        expr: |
          sum by (instance) (railscope_exporter_files_skipped) > 0
          or max by (instance) (railscope_exporter_state_dir_readable) == 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "The exporter on {{ $labels.instance }} cannot read some state files, so processes may be missing."
          runbook: docs/runbook.md#railscopestateunreadable
