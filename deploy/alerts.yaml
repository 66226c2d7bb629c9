# Prometheus alerts for respite, scraped as the job "respite".
groups:
  - name: respite
    rules:
      - alert: RespiteDown
        expr: up{job="respite"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: respite on {{ $labels.instance }} does not answer.

      - alert: RespiteUnavailable
        expr: respite_mode{mode="unavailable"} == 1
        for: 15s
        labels: { severity: critical }
        annotations:
          summary: No store can answer, so clients of {{ $labels.instance }} get errors.

      - alert: RespiteWithoutDatabase
        expr: respite_mode{mode="redis_only"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has lost the database. Only Redis holds new changes."

      # Remove this one where the table is meant to serve alone.
      - alert: RespiteWithoutRedis
        expr: sum without (mode) (respite_mode{mode=~"table|catching_up"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} depends on one store. Its status page says why."

      - alert: RespiteFlapping
        expr: increase(respite_switches_total[15m]) > 10
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps changing mode. A store may be near its timeout."

      - alert: RespiteSlow
        expr: histogram_quantile(0.99, rate(respite_request_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One request in a hundred takes over 250 ms on {{ $labels.instance }}.

      - alert: RespiteRejectsClients
        expr: increase(respite_rejected_connections_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} turns clients away. See max_clients and password."
