groups:
  - name: railscope
    rules:
      # In a hang nearly every rank waits. These rules find the root, each giving way to those before.
      - record: railscope:rank_waits
        expr: |
          group by (instance, job_id, rank) (
            railscope_connection_stuck_seconds or railscope_collective_stuck_seconds
          )

      - record: railscope:rank_stopped
        expr: max by (instance, job_id, rank) (railscope_process_state{state="stopped"}) == 1

      - alert: RailscopeProcessStopped
        expr: railscope:rank_stopped
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Rank {{ $labels.rank }} of job {{ $labels.job_id }} on {{ $labels.instance }} is alive but not running."
          runbook: docs/runbook.md#railscopeprocessstopped
          dashboard: "/d/railscope-job?var-job_id={{ $labels.job_id | urlquery }}"

      - record: railscope:died_at
        expr: railscope_process_died * on (job, instance, process) group_left railscope_process_heartbeat_time_seconds

      # It ended alone and first, and not from waiting. A job that is cancelled ends all at once.
      - record: railscope:rank_died_first
        expr: |
          group by (instance, job_id, rank, how) (
            railscope:died_at{waiting="no"} == on (job_id) group_left min by (job_id) (railscope:died_at)
            unless on (instance, job_id, rank) max_over_time(railscope:rank_stopped[10m])
          )
          and on (job_id) count by (job_id) (
            railscope:died_at < on (job_id) group_left min by (job_id) (railscope:died_at) + 0.025
          ) == 1
          and on (job_id) count by (job_id) (railscope_process_heartbeat_time_seconds) > 1

      - alert: RailscopeRankDied
        expr: railscope:rank_died_first
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'Rank {{ $labels.rank }} of job {{ $labels.job_id }} on {{ $labels.instance }} {{ if eq $labels.how "killed" }}was killed or crashed{{ else }}exited with an error{{ end }} before the others.'
          runbook: docs/runbook.md#railscoperankdied
          dashboard: "/d/railscope-job?var-job_id={{ $labels.job_id | urlquery }}"

      # Others have entered more collectives than this rank, none has finished more, and it stands still.
      - record: railscope:rank_missing
        expr: |
          group by (instance, job_id, rank) (
            (
              railscope_comm_collectives_total{progress="entered"}
                < on (job_id, comm) group_left max by (job_id, comm) (railscope_comm_collectives_total{progress="entered"})
                >= on (job_id, comm) group_left max by (job_id, comm) (railscope_comm_collectives_total{progress="finished"})
              unless on (job, instance, process) changes(railscope_comm_collectives_total[1m]) > 0
            )
            and on (job, instance, process) railscope_process_state{state="running"} == 1
          )
          unless railscope:rank_waits

      - alert: RailscopeRankMissing
        expr: railscope:rank_missing unless on (job_id) (railscope:rank_stopped or railscope:rank_died_first)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "Rank {{ $labels.rank }} of job {{ $labels.job_id }} on {{ $labels.instance }} has not entered a collective that the others wait in."
          runbook: docs/runbook.md#railscoperankmissing
          dashboard: "/d/railscope-job?var-job_id={{ $labels.job_id | urlquery }}"

      - record: railscope:job_has_root
        expr: group by (job_id) (railscope:rank_stopped or railscope:rank_died_first or railscope:rank_missing)

      - record: railscope:peer_awaited
        expr: |
          max by (job_id, peer) (
            label_replace(railscope_connection_stuck_seconds{peer!="unknown"}, "peer_rank", "$1", "peer", ".*/rank(.*)")
            unless on (job_id, peer_rank) label_replace(railscope:rank_waits{rank!=""}, "peer_rank", "$1", "rank", "(.*)")
          )

      - alert: RailscopeConnectionStuck
        expr: railscope:peer_awaited unless on (job_id) railscope:job_has_root
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.peer }} has kept job {{ $labels.job_id }} waiting for {{ $value | humanizeDuration }}, and waits for nobody itself."
          runbook: docs/runbook.md#railscopeconnectionstuck
          dashboard: "/d/railscope-job?var-job_id={{ $labels.job_id | urlquery }}"

      - alert: RailscopeJobStuck
        expr: count by (job_id) (railscope:rank_waits) unless on (job_id) (railscope:job_has_root or railscope:peer_awaited)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "In job {{ $labels.job_id }}, {{ $value }} ranks wait, and so does each rank that they wait for."
          runbook: docs/runbook.md#railscopejobstuck
          dashboard: "/d/railscope-job?var-job_id={{ $labels.job_id | urlquery }}"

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
          dashboard: "/d/railscope-rails?var-job_id={{ $labels.job_id | urlquery }}&var-instance={{ $labels.instance | urlquery }}&var-rail={{ $labels.rail | urlquery }}"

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
          dashboard: "/d/railscope-rails?var-job_id={{ $labels.job_id | urlquery }}&var-instance={{ $labels.instance | urlquery }}&var-rail={{ $labels.rail | urlquery }}"

      # A NIC that is down or slow has its own alert, which would be the same incident.
      - alert: RailscopeDeviceBorrowing
        expr: |
          group by (instance, job_id, rail) (railscope_device_protection{state="borrowing"} == 1)
          unless on (instance, job_id, rail) (railscope_rail_down == 1 or railscope:slow_flow)
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "The device of {{ $labels.rail }} on {{ $labels.instance }} runs on standby rails in job {{ $labels.job_id }}."
          runbook: docs/runbook.md#railscopedeviceborrowing
          dashboard: "/d/railscope-rails?var-job_id={{ $labels.job_id | urlquery }}&var-instance={{ $labels.instance | urlquery }}&var-rail={{ $labels.rail | urlquery }}"

      # A host with one NIC is unprotected for good, so this must wake nobody.
      - alert: RailscopeDeviceUnprotected
        expr: count by (instance, job_id) (railscope_device_protection{state="unprotected"} == 1)
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "One dead NIC on {{ $labels.instance }} would end job {{ $labels.job_id }}: {{ $value }} devices there have no second working rail."
          runbook: docs/runbook.md#railscopedeviceunprotected
          dashboard: "/d/railscope-rails?var-job_id={{ $labels.job_id | urlquery }}&var-instance={{ $labels.instance | urlquery }}"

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
          dashboard: "/d/railscope-rails?var-job_id={{ $labels.job_id | urlquery }}&var-instance={{ $labels.instance | urlquery }}&var-rail={{ $labels.rail | urlquery }}"

      # Byte rates cannot find a slow rail, because a collective waits for its slowest part. This
      # rate counts only the time in which a rail had something to deliver. A rail with little to do
      # is neither blamed nor a yardstick. Nor is a standby, which gets only what the NIC's own
      # device leaves, or a rail whose stripes are small, since those take longer on any link.
      - record: railscope:rail_stripe_bytes:avg2m
        expr: |
          sum by (instance, job_id, rail) (rate(railscope_rail_sent_bytes_total{role!="standby"}[2m]))
          / sum by (instance, job_id, rail) (rate(railscope_rail_sent_messages_total{role!="standby"}[2m]) > 0)

      - record: railscope:rail_measured_bytes_per_second:avg2m
        expr: |
          sum by (instance, job_id, rail) (rate(railscope_rail_sent_bytes_total{role!="standby"}[2m]))
          / (sum by (instance, job_id, rail) (rate(railscope_rail_busy_seconds_total{role!="standby"}[2m])) > 0.02)
          unless railscope:rail_stripe_bytes:avg2m
            < on (job_id) group_left quantile by (job_id) (0.5, railscope:rail_stripe_bytes:avg2m) / 2

      # Rails of one name are alike from host to host. Those of one host may differ by design.
      - record: railscope:slow_flow
        expr: |
          (
            railscope:rail_measured_bytes_per_second:avg2m / on (job_id, rail) group_left
              quantile by (job_id, rail) (0.9, railscope:rail_measured_bytes_per_second:avg2m) < 0.67
            or railscope:rail_measured_bytes_per_second:avg2m / on (instance, job_id) group_left
              max by (instance, job_id) (railscope:rail_measured_bytes_per_second:avg2m) < 0.3
          )
          unless on (instance, job_id, rail) railscope_rail_paths{state="down", role!="standby"} > 0

      # Each slow flow with both its ends, and again with the two changed round.
      - record: railscope:slow_flow_ends
        expr: |
          group by (instance, job_id, host, rail, peer_host, peer_rail) (
            (railscope_rail_peer_info{role="own"} and on (instance, job_id, rail) railscope:slow_flow)
            * on (job, instance, process) group_left (host) railscope_process_info
          )

      - record: railscope:slow_flow_into
        expr: |
          group by (job_id, host, rail) (label_replace(label_replace(
            group by (job_id, peer_host, peer_rail) (railscope:slow_flow_ends),
          "host", "$1", "peer_host", "(.*)"), "rail", "$1", "peer_rail", "(.*)"))

      # A link that is slow both ways also slows the NIC that sends to it, which is let off.
      - alert: RailscopeRailSlow
        expr: |
          railscope:slow_flow unless on (instance, job_id, rail) (
            railscope:slow_flow_ends
            and on (job_id, peer_host, peer_rail) label_replace(label_replace(
              group by (job_id, host, rail) (railscope:slow_flow_ends),
            "peer_host", "$1", "host", "(.*)"), "peer_rail", "$1", "rail", "(.*)")
            unless on (job_id, host, rail) railscope:slow_flow_into
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.rail }} on {{ $labels.instance }} runs at {{ $value | humanizePercentage }} of the faster rails in job {{ $labels.job_id }}."
          runbook: docs/runbook.md#railscoperailslow
          dashboard: "/d/railscope-rails?var-job_id={{ $labels.job_id | urlquery }}&var-instance={{ $labels.instance | urlquery }}&var-rail={{ $labels.rail | urlquery }}"

      # The rank that comes last waits least. Its slack is how much longer a rank waits than that
      # one, over all its communicators, so the ranks that a late one makes late in turn have some.
      - record: railscope:comm_waiting:rate2m
        expr: |
          rate(railscope_comm_network_seconds_total[2m])
            and (rate(railscope_comm_sent_messages_total[2m]) + rate(railscope_comm_received_messages_total[2m]) > 0)
          or (rate(railscope_comm_collective_seconds_total[2m]) > 0 unless on (job_id) railscope_comm_network_seconds_total)

      - record: railscope:rank_slack:rate2m
        expr: |
          sum by (instance, job_id, rank) (
            railscope:comm_waiting:rate2m - on (job_id, comm) group_left min by (job_id, comm) (railscope:comm_waiting:rate2m)
            and on (job_id, comm) count by (job_id, comm) (railscope:comm_waiting:rate2m) > 1
          )

      - record: railscope:rank_late:rate2m
        expr: |
          quantile by (job_id) (0.75, railscope:rank_slack:rate2m)
          - on (job_id) group_right railscope:rank_slack:rate2m > 0.2

      # More than a quarter of the ranks are how the job divides its work.
      - alert: RailscopeRankLate
        expr: |
          clamp_max(railscope:rank_late:rate2m, 0.99)
          and on (job_id) count by (job_id) (railscope:rank_late:rate2m)
            <= clamp_min(count by (job_id) (railscope:rank_slack:rate2m) / 4, 1)
          unless on (job_id) (railscope:slow_flow or railscope:rank_waits)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Rank {{ $labels.rank }} of job {{ $labels.job_id }} on {{ $labels.instance }} comes late: the others wait for it {{ $value | humanizePercentage }} of the time."
          runbook: docs/runbook.md#railscoperanklate
          dashboard: "/d/railscope-job?var-job_id={{ $labels.job_id | urlquery }}"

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
          dashboard: "/d/railscope-rails?var-job_id={{ $labels.job_id | urlquery }}&var-instance={{ $labels.instance | urlquery }}&var-rail={{ $labels.rail | urlquery }}"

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
          dashboard: "/d/railscope-rails?var-job_id={{ $labels.job_id | urlquery }}&var-instance={{ $labels.instance | urlquery }}&var-rail={{ $labels.rail | urlquery }}"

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
          dashboard: "/d/railscope-rails?var-job_id={{ $labels.job_id | urlquery }}&var-instance={{ $labels.instance | urlquery }}&var-rail={{ $labels.rail | urlquery }}"

      # The series is born at 1, so increase() would never see it.
      - alert: RailscopePluginFailedToStart
        expr: count by (instance, job_id, reason) (railscope_init_failures_total > 0)
        labels:
          severity: critical
        annotations:
          summary: "The plugin failed to start in {{ $value }} processes of job {{ $labels.job_id }} on {{ $labels.instance }} ({{ $labels.reason }}); NCCL may have fallen back to sockets."
          runbook: docs/runbook.md#railscopepluginfailedtostart
          dashboard: "/d/railscope-job?var-job_id={{ $labels.job_id | urlquery }}"

      - alert: RailscopeExporterDown
        expr: up{job="railscope"} == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "The exporter on {{ $labels.instance }} cannot be scraped."
          runbook: docs/runbook.md#railscopeexporterdown
          dashboard: "/d/railscope-fleet?var-instance={{ $labels.instance | urlquery }}"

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
          dashboard: "/d/railscope-fleet?var-instance={{ $labels.instance | urlquery }}"
