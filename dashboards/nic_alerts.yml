# Alerts on the NICs' own counters. They need no job to be running; docs/runbook.md explains them.
groups:
  - name: railscope-nics
    rules:
      # The NICs to alert on. An RDMA port's network interface has the same cable and slot.
      - record: railscope:nic
        expr: group by (instance, rail, kind, model) (railscope_nic_info{rdma_rail=""})

      # A total falls only when the exporter restarts, and may then look like a burst of errors.
      - record: railscope:nic_link_errors:1h
        expr: |
          sum by (instance, rail) (
            increase(railscope_nic_symbol_errors_total[1h])
            unless resets(railscope_nic_symbol_errors_total[1h]) > 0
            or label_replace(
              increase(railscope_nic_receive_errors_total[1h])
              unless resets(railscope_nic_receive_errors_total[1h]) > 0,
            "counter", "receive", "", "")
          )

      - record: railscope:nic_link_flaps:1h
        expr: |
          sum by (instance, rail) (
            increase(railscope_nic_link_downs_total[1h])
            unless resets(railscope_nic_link_downs_total[1h]) > 0
            or label_replace(
              increase(railscope_nic_link_recoveries_total[1h])
              unless resets(railscope_nic_link_recoveries_total[1h]) > 0,
            "counter", "recoveries", "", "")
          )

      - alert: RailscopeNicLinkWorsening
        expr: railscope:nic_link_errors:1h > 100 and on (instance, rail) railscope:nic
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.rail }} on {{ $labels.instance }} had {{ $value | printf "%.0f" }} symbol
            and receive errors in an hour.
          runbook: docs/runbook.md#railscopeniclinkworsening
          dashboard: /d/railscope-rails?var-instance={{ $labels.instance | urlquery }}&var-rail={{ $labels.rail | urlquery }}

      # increase() makes a little more of two, so this stands for three.
      - alert: RailscopeNicLinkFlapping
        expr: railscope:nic_link_flaps:1h > 2.5 and on (instance, rail) railscope:nic
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            The link of {{ $labels.rail }} on {{ $labels.instance }} went down or retrained
            {{ $value | printf "%.0f" }} times in an hour.
          runbook: docs/runbook.md#railscopeniclinkflapping
          dashboard: /d/railscope-rails?var-instance={{ $labels.instance | urlquery }}&var-rail={{ $labels.rail | urlquery }}

      # A counter that has stopped would keep the two alerts above silent for good.
      - alert: RailscopeNicCounterSaturated
        expr: |
          group by (instance, rail, counter) (
            railscope_nic_saturated{counter=~"link_downs|link_recoveries|symbol_errors|receive_errors"}
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.counter }} of {{ $labels.rail }} on {{ $labels.instance }} has stopped at its
            maximum.
          runbook: docs/runbook.md#railscopeniccountersaturated
          dashboard: /d/railscope-rails?var-instance={{ $labels.instance | urlquery }}&var-rail={{ $labels.rail | urlquery }}

      - record: railscope:nic_speed
        expr: |
          max by (instance, rail) (railscope_nic_speed_bytes_per_second)
          * on (instance, rail) group_left (kind, model) railscope:nic

      # The kernel does not tell what a link should run at. So it is compared with its own past,
      # and an RDMA port also with the same rail of other nodes. Lost lanes lower the rate too.
      - alert: RailscopeNicLinkSlow
        expr: |
          8 * max by (instance, rail) (
            railscope:nic_speed < on (instance, rail) group_left ()
              max by (instance, rail) (max_over_time(railscope_nic_speed_bytes_per_second[1d]))
            or railscope:nic_speed{kind!="ethernet"} < on (rail, kind, model) group_left ()
              quantile by (rail, kind, model) (0.5, railscope:nic_speed)
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.rail }} on {{ $labels.instance }} runs at {{ $value | humanize }}bit/s, below
            its earlier rate or that of other nodes.
          runbook: docs/runbook.md#railscopeniclinkslow
          dashboard: /d/railscope-rails?var-instance={{ $labels.instance | urlquery }}&var-rail={{ $labels.rail | urlquery }}

      # A NIC without a link may slow its PCIe link down to save power.
      - alert: RailscopeNicPcieDegraded
        expr: |
          min by (instance, rail) (
            railscope_nic_pcie_transfers_per_second * railscope_nic_pcie_lanes
            / (railscope_nic_pcie_max_transfers_per_second * railscope_nic_pcie_max_lanes)
          ) < 1
          and on (instance, rail) railscope:nic
          and on (instance, rail) railscope_nic_state{state="up"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The PCIe link of {{ $labels.rail }} on {{ $labels.instance }} runs at
            {{ $value | humanizePercentage }} of what its two ends support.
          runbook: docs/runbook.md#railscopenicpciedegraded
          dashboard: /d/railscope-rails?var-instance={{ $labels.instance | urlquery }}&var-rail={{ $labels.rail | urlquery }}
