# A whole configuration for a trial:  prometheus-alertmanager --config.file=dashboards/alertmanager.yml
# Put your Slack webhook below, and your two base URLs in notification.tmpl. For a cluster, copy the
# routes, the inhibitions and the template into yours.
templates:
  - notification.tmpl

route:
  receiver: on-call
  group_by: [instance]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    - matchers: [severity = info]
      receiver: nobody
    # An incident shows on many hosts, and all of them have its job in common.
    - matchers: [job_id != ""]
      group_by: [job_id]

inhibit_rules:
  # The job's own alert about a NIC says what its counters only suggest.
  - source_matchers: [alertname =~ "RailscopeRail(Down|Slow|Flapping)"]
    target_matchers: [job_id = ""]
    equal: [instance, rail]

receivers:
  - name: nobody
  - name: on-call
    slack_configs:
      - api_url: http://localhost:9/your-webhook
        title: '{{ template "railscope.title" . }}'
        text: '{{ template "railscope.text" . }}'
