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
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=eth1"
      - { alertname: RailscopeRailDown, eval_time: 3m }

  - name: a slow rail fires; one of half the speed by design, an idle and a dead one do not
    interval: 1m
    input_series:
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", process="a7", rail="good", role="own"}
        values: 0+30000x10
      - series: railscope_rail_busy_seconds_total{instance="a", job_id="7", process="a7", rail="good", role="own"}
        values: 0+30x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", process="a7", rail="slow", role="own"}
        values: 0+3000x10
      - series: railscope_rail_busy_seconds_total{instance="a", job_id="7", process="a7", rail="slow", role="own"}
        values: 0+30x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", process="a7", rail="half", role="own"}
        values: 0+15000x10
      - series: railscope_rail_busy_seconds_total{instance="a", job_id="7", process="a7", rail="half", role="own"}
        values: 0+30x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", process="a7", rail="idle", role="own"}
        values: 0+100x10
      - series: railscope_rail_busy_seconds_total{instance="a", job_id="7", process="a7", rail="idle", role="own"}
        values: 0+1x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", process="a7", rail="dead", role="own"}
        values: 0+3000x10
      - series: railscope_rail_busy_seconds_total{instance="a", job_id="7", process="a7", rail="dead", role="own"}
        values: 0+30x10
      - series: railscope_rail_paths{instance="a", job_id="7", rail="dead", state="down"}
        values: 1x10
    alert_rule_test:
      - { alertname: RailscopeRailSlow, eval_time: 4m }
      - alertname: RailscopeRailSlow
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: slow }
            exp_annotations:
              summary: "slow on a runs at 10% of the faster rails in job 7."
              runbook: docs/runbook.md#railscoperailslow
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=slow"

  - name: a link that is slow both ways fires on its own host, and small stripes fire nowhere
    interval: 1m
    input_series:
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="8", process="a8", rail="r", role="own"}
        values: 0+13500x10
      - series: railscope_rail_busy_seconds_total{instance="a", job_id="8", process="a8", rail="r", role="own"}
        values: 0+30x10
      - series: railscope_rail_peer_info{instance="a", job_id="8", process="a8", rail="r", role="own", peer_host="b", peer_rail="r"}
        values: 1x10
      - series: railscope_process_info{instance="a", job_id="8", process="a8", host="a"}
        values: 1x10
      - series: railscope_rail_sent_bytes_total{instance="b", job_id="8", process="b8", rail="r", role="own"}
        values: 0+13500x10
      - series: railscope_rail_busy_seconds_total{instance="b", job_id="8", process="b8", rail="r", role="own"}
        values: 0+30x10
      - series: railscope_rail_peer_info{instance="b", job_id="8", process="b8", rail="r", role="own", peer_host="c", peer_rail="r"}
        values: 1x10
      - series: railscope_process_info{instance="b", job_id="8", process="b8", host="b"}
        values: 1x10
      - series: railscope_rail_sent_bytes_total{instance="c", job_id="8", process="c8", rail="r", role="own"}
        values: 0+30000x10
      - series: railscope_rail_busy_seconds_total{instance="c", job_id="8", process="c8", rail="r", role="own"}
        values: 0+30x10
      - series: railscope_rail_peer_info{instance="c", job_id="8", process="c8", rail="r", role="own", peer_host="d", peer_rail="r"}
        values: 1x10
      - series: railscope_process_info{instance="c", job_id="8", process="c8", host="c"}
        values: 1x10
      - series: railscope_rail_sent_bytes_total{instance="d", job_id="8", process="d8", rail="r", role="own"}
        values: 0+30000x10
      - series: railscope_rail_busy_seconds_total{instance="d", job_id="8", process="d8", rail="r", role="own"}
        values: 0+30x10
      - series: railscope_rail_peer_info{instance="d", job_id="8", process="d8", rail="r", role="own", peer_host="a", peer_rail="r"}
        values: 1x10
      - series: railscope_process_info{instance="d", job_id="8", process="d8", host="d"}
        values: 1x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="9", process="a9", rail="r", role="own"}
        values: 0+3000x10
      - series: railscope_rail_busy_seconds_total{instance="a", job_id="9", process="a9", rail="r", role="own"}
        values: 0+30x10
      - series: railscope_rail_sent_messages_total{instance="a", job_id="9", process="a9", rail="r", role="own"}
        values: 0+300x10
      - series: railscope_rail_sent_bytes_total{instance="b", job_id="9", process="b9", rail="r", role="own"}
        values: 0+30000x10
      - series: railscope_rail_busy_seconds_total{instance="b", job_id="9", process="b9", rail="r", role="own"}
        values: 0+30x10
      - series: railscope_rail_sent_messages_total{instance="b", job_id="9", process="b9", rail="r", role="own"}
        values: 0+30x10
      - series: railscope_rail_sent_bytes_total{instance="c", job_id="9", process="c9", rail="r", role="own"}
        values: 0+30000x10
      - series: railscope_rail_busy_seconds_total{instance="c", job_id="9", process="c9", rail="r", role="own"}
        values: 0+30x10
      - series: railscope_rail_sent_messages_total{instance="c", job_id="9", process="c9", rail="r", role="own"}
        values: 0+30x10
    alert_rule_test:
      - alertname: RailscopeRailSlow
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: b, job_id: "8", rail: r }
            exp_annotations:
              summary: "r on b runs at 45% of the faster rails in job 8."
              runbook: docs/runbook.md#railscoperailslow
              dashboard: "/d/railscope-rails?var-job_id=8&var-instance=b&var-rail=r"

  - name: a late rank fires, and not the one that it makes late in another communicator
    interval: 1m
    input_series:
      - series: railscope_comm_collective_seconds_total{instance="a", job_id="7", rank="0", comm="tp0"}
        values: 0+3x10
      - series: railscope_comm_collective_seconds_total{instance="a", job_id="7", rank="1", comm="tp0"}
        values: 0+33x10
      - series: railscope_comm_collective_seconds_total{instance="a", job_id="7", rank="2", comm="tp1"}
        values: 0+3x10
      - series: railscope_comm_collective_seconds_total{instance="a", job_id="7", rank="3", comm="tp1"}
        values: 0+3x10
      - series: railscope_comm_collective_seconds_total{instance="a", job_id="7", rank="0", comm="dp0"}
        values: 0+3x10
      - series: railscope_comm_collective_seconds_total{instance="a", job_id="7", rank="2", comm="dp0"}
        values: 0+33x10
      - series: railscope_comm_collective_seconds_total{instance="a", job_id="7", rank="1", comm="dp1"}
        values: 0+3x10
      - series: railscope_comm_collective_seconds_total{instance="a", job_id="7", rank="3", comm="dp1"}
        values: 0+33x10
    alert_rule_test:
      - { alertname: RailscopeRankLate, eval_time: 4m }
      - alertname: RailscopeRankLate
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rank: "0" }
            exp_annotations:
              summary: "Rank 0 of job 7 on a comes late: the others wait for it 50% of the time."
              runbook: docs/runbook.md#railscoperanklate
              dashboard: "/d/railscope-job?var-job_id=7"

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
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=eth1"
      - { alertname: RailscopeRailFlapping, eval_time: 25m }

  - name: a chain of waits fires for its end, a circle for its job, and a checkpoint's wait not at all
    interval: 1m
    input_series:
      - series: railscope_connection_stuck_seconds{instance="a", job_id="7", rank="0", peer="b/rank1"}
        values: 30+60x5
      - series: railscope_connection_stuck_seconds{instance="a", job_id="7", rank="1", peer="b/rank2"}
        values: 30+60x5
      - series: railscope_connection_stuck_seconds{instance="a", job_id="7", rank="3", peer="b/rank2"}
        values: 30+60x5
      - series: railscope_connection_stuck_seconds{instance="a", job_id="8", rank="0", peer="b/rank1"}
        values: 30 90 stale
      - series: railscope_connection_stuck_seconds{instance="a", job_id="9", rank="0", peer="b/rank1"}
        values: 30+60x5
      - series: railscope_connection_stuck_seconds{instance="a", job_id="9", rank="1", peer="b/rank0"}
        values: 30+60x5
    alert_rule_test:
      - { alertname: RailscopeConnectionStuck, eval_time: 1m }
      - alertname: RailscopeConnectionStuck
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job_id: "7", peer: b/rank2 }
            exp_annotations:
              summary: "b/rank2 has kept job 7 waiting for 2m 30s, and waits for nobody itself."
              runbook: docs/runbook.md#railscopeconnectionstuck
              dashboard: "/d/railscope-job?var-job_id=7"
      - alertname: RailscopeJobStuck
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job_id: "9" }
            exp_annotations:
              summary: "In job 9, 2 ranks wait, and so does each rank that they wait for."
              runbook: docs/runbook.md#railscopejobstuck
              dashboard: "/d/railscope-job?var-job_id=9"

  - name: the rank that died first fires; a cancelled job and one that its watchdog ended do not
    interval: 1m
    input_series:
      - series: railscope_process_died{instance="a", job_id="7", rank="0", process="70", how="killed", waiting="no"}
        values: 1x5
      - series: railscope_process_heartbeat_time_seconds{instance="a", job_id="7", rank="0", process="70"}
        values: 100.2x5
      - series: railscope_process_died{instance="a", job_id="7", rank="1", process="71", how="killed", waiting="no"}
        values: 1x5
      - series: railscope_process_heartbeat_time_seconds{instance="a", job_id="7", rank="1", process="71"}
        values: 100x5
      - series: railscope_process_died{instance="a", job_id="8", rank="0", process="80", how="killed", waiting="no"}
        values: 1x5
      - series: railscope_process_heartbeat_time_seconds{instance="a", job_id="8", rank="0", process="80"}
        values: 100x5
      - series: railscope_process_died{instance="a", job_id="8", rank="1", process="81", how="killed", waiting="no"}
        values: 1x5
      - series: railscope_process_heartbeat_time_seconds{instance="a", job_id="8", rank="1", process="81"}
        values: 100.01x5
      - series: railscope_process_died{instance="a", job_id="9", rank="0", process="90", how="killed", waiting="yes"}
        values: 1x5
      - series: railscope_process_heartbeat_time_seconds{instance="a", job_id="9", rank="0", process="90"}
        values: 100x5
      - series: railscope_process_died{instance="a", job_id="9", rank="1", process="91", how="killed", waiting="no"}
        values: 1x5
      - series: railscope_process_heartbeat_time_seconds{instance="a", job_id="9", rank="1", process="91"}
        values: 130x5
      - series: railscope_connection_stuck_seconds{instance="a", job_id="7", rank="2", peer="b/rank1"}
        values: 30+60x5
    alert_rule_test:
      - alertname: RailscopeRankDied
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, job_id: "7", rank: "1", how: killed }
            exp_annotations:
              summary: "Rank 1 of job 7 on a was killed or crashed before the others."
              runbook: docs/runbook.md#railscoperankdied
              dashboard: "/d/railscope-job?var-job_id=7"
      - { alertname: RailscopeConnectionStuck, eval_time: 3m }
      - { alertname: RailscopeJobStuck, eval_time: 3m }

  - name: a rank that has not entered a collective fires, and one that is scraped earlier does not
    interval: 1m
    input_series:
      - series: railscope_comm_collectives_total{instance="a", job_id="7", rank="0", process="70", comm="c", progress="entered"}
        values: 42x5
      - series: railscope_comm_collectives_total{instance="a", job_id="7", rank="0", process="70", comm="c", progress="finished"}
        values: 41x5
      - series: railscope_process_state{instance="a", job_id="7", rank="0", process="70", state="running"}
        values: 1x5
      - series: railscope_comm_collectives_total{instance="a", job_id="7", rank="1", process="71", comm="c", progress="entered"}
        values: 41x5
      - series: railscope_comm_collectives_total{instance="a", job_id="7", rank="1", process="71", comm="c", progress="finished"}
        values: 41x5
      - series: railscope_process_state{instance="a", job_id="7", rank="1", process="71", state="running"}
        values: 1x5
      - series: railscope_connection_stuck_seconds{instance="a", job_id="7", rank="0", peer="b/rank1"}
        values: 30+60x5
      - series: railscope_comm_collectives_total{instance="a", job_id="8", rank="0", process="80", comm="c", progress="entered"}
        values: 10+10x5
      - series: railscope_comm_collectives_total{instance="a", job_id="8", rank="0", process="80", comm="c", progress="finished"}
        values: 9+10x5
      - series: railscope_process_state{instance="a", job_id="8", rank="0", process="80", state="running"}
        values: 1x5
      - series: railscope_comm_collectives_total{instance="a", job_id="8", rank="1", process="81", comm="c", progress="entered"}
        values: 9+10x5
      - series: railscope_comm_collectives_total{instance="a", job_id="8", rank="1", process="81", comm="c", progress="finished"}
        values: 8+10x5
      - series: railscope_process_state{instance="a", job_id="8", rank="1", process="81", state="running"}
        values: 1x5
      # That one is also behind in a barrier, which is no fault while it is busy elsewhere.
      - series: railscope_comm_collectives_total{instance="a", job_id="8", rank="0", process="80", comm="d", progress="entered"}
        values: 2x5
      - series: railscope_comm_collectives_total{instance="a", job_id="8", rank="1", process="81", comm="d", progress="entered"}
        values: 1x5
      - series: railscope_comm_collectives_total{instance="a", job_id="8", rank="1", process="81", comm="d", progress="finished"}
        values: 1x5
    alert_rule_test:
      - alertname: RailscopeRankMissing
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, job_id: "7", rank: "1" }
            exp_annotations:
              summary: "Rank 1 of job 7 on a has not entered a collective that the others wait in."
              runbook: docs/runbook.md#railscoperankmissing
              dashboard: "/d/railscope-job?var-job_id=7"
      - { alertname: RailscopeConnectionStuck, eval_time: 3m }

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
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=eth1"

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
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=eth1"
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
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=ib0"
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: ib1, result: partition_mismatch }
            exp_annotations:
              summary: "ib1 on a cannot talk to a peer's port in job 7: partition_mismatch. Compare the hosts' NCCL_IB_* settings."
              runbook: docs/runbook.md#railscopeaddressmismatch
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=ib1"
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: ib2, result: gid_family_mismatch }
            exp_annotations:
              summary: "ib2 on a cannot talk to a peer's port in job 7: gid_family_mismatch. Compare the hosts' NCCL_IB_* settings."
              runbook: docs/runbook.md#railscopeaddressmismatch
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=ib2"
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: ib3, result: roce_version_mismatch }
            exp_annotations:
              summary: "ib3 on a cannot talk to a peer's port in job 7: roce_version_mismatch. Compare the hosts' NCCL_IB_* settings."
              runbook: docs/runbook.md#railscopeaddressmismatch
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=ib3"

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
              dashboard: "/d/railscope-job?var-job_id=7"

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
              dashboard: "/d/railscope-job?var-job_id=7"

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
              dashboard: "/d/railscope-fleet?var-instance=a"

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
              dashboard: "/d/railscope-fleet?var-instance=a"
          - exp_labels: { severity: info, instance: b }
            exp_annotations:
              summary: The exporter on b cannot read some state files, so processes may be missing.
              runbook: docs/runbook.md#railscopestateunreadable
              dashboard: "/d/railscope-fleet?var-instance=b"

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
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=r0"
      - { alertname: RailscopePathDown, eval_time: 5m }
      - alertname: RailscopeRailFlapping
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: r0 }
            exp_annotations:
              summary: "r0 on a failed over on 3 occasions in 15 minutes in job 7."
              runbook: docs/runbook.md#railscoperailflapping
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=r0"
      - { alertname: RailscopeDeviceBorrowing, eval_time: 5m }

  - name: a device that borrows although its NIC is not down fires for that
    interval: 1m
    input_series:
      - series: railscope_device_protection{instance="a", job_id="7", process="a", rail="r0", state="borrowing"}
        values: 1x20
    alert_rule_test:
      - alertname: RailscopeDeviceBorrowing
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, job_id: "7", rail: r0 }
            exp_annotations:
              summary: "The device of r0 on a runs on standby rails in job 7."
              runbook: docs/runbook.md#railscopedeviceborrowing
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=r0"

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
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=r0"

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
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=r0"
          - exp_labels: { severity: warning, instance: b, job_id: "7", rail: r0 }
            exp_annotations:
              summary: "r0 on b has 1 paths down in job 7. Its link to r0 of a is down at both ends, and the fault may lie at either."
              runbook: docs/runbook.md#railscoperaildown
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=b&var-rail=r0"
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
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=r0"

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
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a"
      - alertname: RailscopeStandbyUnusable
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: info, instance: a, job_id: "7", rail: r1, condition: no_memory_access }
            exp_annotations:
              summary: "r1 on a cannot serve as a standby in job 7: no_memory_access."
              runbook: docs/runbook.md#railscopestandbyunusable
              dashboard: "/d/railscope-rails?var-job_id=7&var-instance=a&var-rail=r1"

  - name: a standby is neither slow, misrouted nor mismatched
    interval: 1m
    input_series:
      - series: railscope_rail_busy_seconds_total{instance="a", job_id="7", process="a", rail="r0", role="own"}
        values: 0+3x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", process="a", rail="r0", role="own"}
        values: 0+600x10
      - series: railscope_rail_busy_seconds_total{instance="a", job_id="7", process="a", rail="r1", role="standby"}
        values: 0+3x10
      - series: railscope_rail_sent_bytes_total{instance="a", job_id="7", process="a", rail="r1", role="standby"}
        values: 0+600x10
      - series: railscope_rail_busy_seconds_total{instance="a", job_id="7", process="a", rail="r2", role="standby"}
        values: 0+60x10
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
