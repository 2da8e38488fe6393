groups:
  - name: railscope
    rules:
      # A dead NIC takes paths down at its peers and under the devices that borrow it, so these
      # rules look at both ends of each path. Their labels name a NIC as its peers see it.
      - record: railscope:nic_down
        expr: |
          group by (job_id, peer_host, peer_rail, condition) (
            label_replace(label_replace(
              (railscope_rail_info and ignoring (condition) railscope_rail_down == 1)
              * on (job, instance, process) group_left (host) railscope_process_info,
            "peer_host", "$1", "host", "(.*)"), "peer_rail", "$1", "rail", "(.*)")
          )

      - record: railscope:own_path_down
        expr: |
          group by (instance, job_id, process, device, rail, peer_host, peer_rail) (
            label_replace(railscope_path_unhealthy_seconds{state="down", role="own"},
              "peer_host", "$1", "peer", "(.*)/.*")
          )

      - record: railscope:own_path_down_at_peer
        expr: |
          railscope:own_path_down
          and on (job_id, peer_host, peer_rail) railscope:nic_down
          and on (instance, process, device, rail) railscope_rail_down == 0

      # The last term adds the NICs that have no path at all, as when they were dead from the start.
      # A link that fails in silence, between two NICs with no other peer, alerts at both ends.
      - alert: RailscopeRailDown
        expr: |
          sum by (instance, job_id, rail) (
            railscope_rail_paths{state="down", role!="standby"} > 0
            unless on (instance, process, device, rail) railscope_rail_down == 0
            or on (instance, process, device, rail) 0 * (railscope_rail_down == 1)
          )
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.rail }} on {{ $labels.instance }}
            {{ if $value }}has {{ $value }} paths down{{ else }}is down{{ end }} in job {{ $labels.job_id }}.
            {{- with printf "railscope:own_path_down{instance=%q, job_id=%q, rail=%q} and on (instance, process, device, rail) (railscope_rail_down == 1 and ignoring (condition) railscope_rail_info{condition='ready'}) and on (job_id, peer_host, peer_rail) railscope:nic_down{condition='ready'}" $labels.instance $labels.job_id $labels.rail | query }}
            Its link to {{ first . | label "peer_rail" }} of {{ first . | label "peer_host" }} is down at both ends, and the fault may lie at either.
            {{- end }}
          runbook: docs/runbook.md#railscoperaildown

      - alert: RailscopePathDown
        expr: |
          group by (instance, job_id, rail, peer_host, peer_rail) (
            railscope:own_path_down
            and on (instance, process, device, rail) railscope_rail_down == 0
            unless railscope:own_path_down_at_peer
          )
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The path from {{ $labels.rail }} on {{ $labels.instance }} to {{ $labels.peer_rail }} of {{ $labels.peer_host }} is down in job {{ $labels.job_id }}, and neither NIC is known to be."
          runbook: docs/runbook.md#railscopepathdown

      - alert: RailscopeDeviceBorrowing
        expr: group by (instance, job_id, rail) (railscope_device_protection{state="borrowing"} == 1)
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "The device of {{ $labels.rail }} on {{ $labels.instance }} runs on standby rails in job {{ $labels.job_id }}."
          runbook: docs/runbook.md#railscopedeviceborrowing

      # A host with one NIC is unprotected for good, so this must wake nobody.
      - alert: RailscopeDeviceUnprotected
        expr: count by (instance, job_id) (railscope_device_protection{state="unprotected"} == 1)
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "One dead NIC on {{ $labels.instance }} would end job {{ $labels.job_id }}: {{ $value }} devices there have no second working rail."
          runbook: docs/runbook.md#railscopedeviceunprotected

      - alert: RailscopeStandbyUnusable
        expr: |
          group by (instance, job_id, rail, condition) (
            railscope_rail_info{role="standby", condition=~"cannot_open|no_memory_access"}
          )
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} cannot serve as a standby in job {{ $labels.job_id }}: {{ $labels.condition }}."
          runbook: docs/runbook.md#railscopestandbyunusable

      # Byte rates cannot find a slow rail, because a collective waits for its slowest part. The
      # measured rate counts only the time in which a rail had something to deliver. It stands
      # still on a rail without traffic, which is therefore neither blamed nor a yardstick. Nor is
      # a standby, which gets only what the NIC's own device leaves.
      - record: railscope:rail_measured_bytes_per_second:avg2m
        expr: |
          avg_over_time(railscope_rail_measured_bytes_per_second{role!="standby"}[2m]) > 0
          and rate(railscope_rail_sent_bytes_total[2m]) > 0

      - alert: RailscopeRailSlow
        expr: |
          min by (instance, job_id, rail) (
            railscope:rail_measured_bytes_per_second:avg2m
            / ignoring (rail) group_left
            max without (rail) (railscope:rail_measured_bytes_per_second:avg2m)
          ) < 0.3
          unless on (instance, job_id, rail) railscope_rail_paths{state="down", role!="standby"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} runs at {{ $value | humanizePercentage }} of the best rail in job {{ $labels.job_id }}."
          runbook: docs/runbook.md#railscoperailslow

      # One outage takes down a path to every peer, so this counts occasions, not failovers. The
      # peers fail over too, and are let off if an outage was seen to be the far end's.
      - alert: RailscopeRailFlapping
        expr: |
          max by (instance, job_id, rail) (
            changes(railscope_rail_failovers_total[15m])
            unless on (instance, process, device, rail) max_over_time(railscope:own_path_down_at_peer[15m])
          ) >= 3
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
      # Its probes tell of it, for as long as its process has paths on other rails. Standbys are
      # tried toward rails that they were never meant to reach, so these two rules leave them out.
      - alert: RailscopeWrongInterface
        expr: |
          group by (instance, job_id, rail) (
            railscope_path_unhealthy_seconds{result="wrong_interface", role!="standby"}
            or (
              railscope_probes_total{result="wrong_interface", role!="standby"} > 0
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
            railscope_path_unhealthy_seconds{result=~"(link_layer|partition|gid_family|roce_version)_mismatch", role!="standby"}
            or (
              railscope_probes_total{result=~"(link_layer|partition|gid_family|roce_version)_mismatch", role!="standby"} > 0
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
