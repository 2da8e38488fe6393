# A whole configuration for a trial:  prometheus --config.file=dashboards/prometheus.yml
# For a cluster, copy the rule files and the scrape job into yours. The job must be called
# "railscope", or RailscopeExporterDown must be given its name.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml
  - nic_alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["localhost:9093"] # see alertmanager.yml

scrape_configs:
  - job_name: railscope
    static_configs:
      - targets: ["localhost:10168"] # one for each node
