# Alerting rules for the gauges of `exceed serve --norm NAME --metrics-listen ADDR`.
# In a cluster a series moves between nodes, so the rules leave out the label `instance`.
groups:
  - name: exceed
    rules:
      - alert: AlertThresholdExceeded
        expr: max without (instance) (exceed_alert{label!="information"}) == 1
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.series }} is over {{ $labels.limit }} ({{ $labels.norm }})"

      - alert: InformationThresholdExceeded
        expr: max without (instance) (exceed_alert{label="information"}) == 1
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.series }} is over {{ $labels.limit }} ({{ $labels.norm }})"

      - alert: LimitBroken
        expr: max without (instance) (exceed_rule_state{state="failed"})
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.series }} has broken its limit of {{ $labels.limit }} for this year"

      - alert: AllowanceRunningOut
        expr: >
          min without (instance) (
            exceed_allowance_left <= 5 and exceed_allowance_used > 0
            unless ignoring (state) exceed_rule_state{state="failed"}
          )
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.series }} has {{ $value }} exceedances of {{ $labels.limit }} left"

      # The rule cannot be applied, or the sensor sends too little. Samples on some days only need a
      # longer wait.
      - alert: NoValidData
        expr: max without (instance) (exceed_latest_period_valid) == 0
        for: 2d
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.series }} cannot be assessed; `exceed status` tells why"

      - alert: SensorSilent
        expr: max without (instance) (exceed_silent) == 1
        labels:
          severity: ticket
        annotations:
          summary: "{{ $labels.series }} has stopped reporting"

      # Without a current status none of the alerts above can be trusted.
      - alert: StatusNotCurrent
        expr: exceed_status_current == 0 or absent(exceed_status_current)
        for: 5m
        labels:
          severity: page
        annotations:
          summary: exceed is down, or its status is not up to date

      - alert: StatusRowsOmitted
        expr: exceed_status_rows_omitted > 0
        labels:
          severity: ticket
        annotations:
          summary: "{{ $value }} rows of the status have no gauges"
