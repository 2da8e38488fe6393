# promtool test rules dashboards/nic_alerts_test.yml
rule_files:
  - nic_alerts.yml
evaluation_interval: 1m

tests:
  - name: errors that go on fire; old ones, a few, a restart and a port's own interface do not
    interval: 1m
    input_series:
      - series: railscope_nic_info{instance="a", rail="ib0", kind="infiniband"}
        values: 1x70
      - series: railscope_nic_symbol_errors_total{instance="a", rail="ib0"}
        values: 0+1x70
      - series: railscope_nic_receive_errors_total{instance="a", rail="ib0"}
        values: 0+1x70
      - series: railscope_nic_info{instance="a", rail="old", kind="infiniband"}
        values: 1x70
      - series: railscope_nic_symbol_errors_total{instance="a", rail="old"}
        values: 9000+1x70
      - series: railscope_nic_info{instance="a", rail="restarted", kind="infiniband"}
        values: 1x70
      - series: railscope_nic_symbol_errors_total{instance="a", rail="restarted"}
        values: 9000x30 500x39
      - series: railscope_nic_info{instance="a", rail="eth0", kind="ethernet", rdma_rail="ib0"}
        values: 1x70
      - series: railscope_nic_receive_errors_total{instance="a", rail="eth0"}
        values: 0+9x70
    alert_rule_test:
      - { alertname: RailscopeNicLinkWorsening, eval_time: 30m }
      - alertname: RailscopeNicLinkWorsening
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, rail: ib0 }
            exp_annotations:
              summary: ib0 on a had 120 symbol and receive errors in an hour.
              runbook: docs/runbook.md#railscopeniclinkworsening
              dashboard: /d/railscope-rails?var-instance=a&var-rail=ib0

  - name: the third flap in an hour fires
    interval: 1m
    input_series:
      - series: railscope_nic_info{instance="a", rail="ib0", kind="infiniband"}
        values: 1x70
      - series: railscope_nic_link_downs_total{instance="a", rail="ib0"}
        values: 7x20 8x20 9x28
      - series: railscope_nic_link_recoveries_total{instance="a", rail="ib0"}
        values: 0x63 1x6
    alert_rule_test:
      - { alertname: RailscopeNicLinkFlapping, eval_time: 62m }
      - alertname: RailscopeNicLinkFlapping
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, rail: ib0 }
            exp_annotations:
              summary: The link of ib0 on a went down or retrained 3 times in an hour.
              runbook: docs/runbook.md#railscopeniclinkflapping
              dashboard: /d/railscope-rails?var-instance=a&var-rail=ib0

  - name: a counter of link faults that has stopped fires, and one of waiting does not
    interval: 1m
    input_series:
      - series: railscope_nic_saturated{instance="a", rail="ib0", counter="link_downs"}
        values: 1x10
      - series: railscope_nic_saturated{instance="a", rail="ib0", counter="transmit_wait_ticks"}
        values: 1x10
    alert_rule_test:
      - alertname: RailscopeNicCounterSaturated
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, rail: ib0, counter: link_downs }
            exp_annotations:
              summary: link_downs of ib0 on a has stopped at its maximum.
              runbook: docs/runbook.md#railscopeniccountersaturated
              dashboard: /d/railscope-rails?var-instance=a&var-rail=ib0

  - name: a rate below its past or its like fires, and a rail that is slower on all nodes does not
    interval: 1m
    input_series:
      - series: railscope_nic_info{instance="a", rail="ib0", kind="infiniband"}
        values: 1x70
      - series: railscope_nic_speed_bytes_per_second{instance="a", rail="ib0"}
        values: 50000000000x20
      - series: railscope_nic_info{instance="b", rail="ib0", kind="infiniband"}
        values: 1x70
      - series: railscope_nic_speed_bytes_per_second{instance="b", rail="ib0"}
        values: 50000000000x20
      - series: railscope_nic_info{instance="c", rail="ib0", kind="infiniband"}
        values: 1x70
      - series: railscope_nic_speed_bytes_per_second{instance="c", rail="ib0"}
        values: 25000000000x20
      - series: railscope_nic_info{instance="a", rail="ib1", kind="infiniband"}
        values: 1x70
      - series: railscope_nic_speed_bytes_per_second{instance="a", rail="ib1"}
        values: 50000000000x5 12500000000x14
      - series: railscope_nic_info{instance="a", rail="storage", kind="infiniband"}
        values: 1x70
      - series: railscope_nic_speed_bytes_per_second{instance="a", rail="storage"}
        values: 12500000000x20
      - series: railscope_nic_info{instance="b", rail="storage", kind="infiniband"}
        values: 1x70
      - series: railscope_nic_speed_bytes_per_second{instance="b", rail="storage"}
        values: 12500000000x20
    alert_rule_test:
      - alertname: RailscopeNicLinkSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: c, rail: ib0 }
            exp_annotations:
              summary: ib0 on c runs at 200Gbit/s, below its earlier rate or that of other nodes.
              runbook: docs/runbook.md#railscopeniclinkslow
              dashboard: /d/railscope-rails?var-instance=c&var-rail=ib0
          - exp_labels: { severity: warning, instance: a, rail: ib1 }
            exp_annotations:
              summary: ib1 on a runs at 100Gbit/s, below its earlier rate or that of other nodes.
              runbook: docs/runbook.md#railscopeniclinkslow
              dashboard: /d/railscope-rails?var-instance=a&var-rail=ib1

  - name: a PCIe link fires once it has lost lanes, and only while the NIC has a link
    interval: 1m
    input_series:
      - series: railscope_nic_info{instance="a", rail="ib0", kind="infiniband"}
        values: 1x70
      - series: railscope_nic_state{instance="a", rail="ib0", state="up"}
        values: 1x20 stale
      - series: railscope_nic_pcie_lanes{instance="a", rail="ib0"}
        values: 16x9 8x20
      - series: railscope_nic_pcie_max_lanes{instance="a", rail="ib0"}
        values: 16x30
      - series: railscope_nic_pcie_transfers_per_second{instance="a", rail="ib0"}
        values: 32000000000x30
      - series: railscope_nic_pcie_max_transfers_per_second{instance="a", rail="ib0"}
        values: 32000000000x30
    alert_rule_test:
      - { alertname: RailscopeNicPcieDegraded, eval_time: 9m }
      - alertname: RailscopeNicPcieDegraded
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, rail: ib0 }
            exp_annotations:
              summary: The PCIe link of ib0 on a runs at 50% of what its two ends support.
              runbook: docs/runbook.md#railscopenicpciedegraded
              dashboard: /d/railscope-rails?var-instance=a&var-rail=ib0
      - { alertname: RailscopeNicPcieDegraded, eval_time: 25m }
