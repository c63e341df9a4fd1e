# promtool test rules rules_test.yml
rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - series: exceed_alert{instance="a", series="road/NO2/1h", norm="eu-2008-alert", limit="400"}
        values: 0 0 1 1 0
      - series: exceed_status_current{instance="a"}
        values: 1 0x9
    alert_rule_test:
      - { eval_time: 1m, alertname: AlertThresholdExceeded, exp_alerts: [] }
      - eval_time: 2m
        alertname: AlertThresholdExceeded
        exp_alerts:
          - exp_labels: { series: road/NO2/1h, norm: eu-2008-alert, limit: "400", severity: page }
            exp_annotations: { summary: road/NO2/1h is over 400 (eu-2008-alert) }
      - { eval_time: 4m, alertname: AlertThresholdExceeded, exp_alerts: [] }
      - { eval_time: 4m, alertname: StatusNotCurrent, exp_alerts: [] }
      - eval_time: 7m
        alertname: StatusNotCurrent
        exp_alerts:
          - exp_labels: { instance: a, severity: page }
            exp_annotations: { summary: "exceed is down, or its status is not up to date" }
