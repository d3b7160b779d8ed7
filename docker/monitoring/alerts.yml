groups:
  - name: gemzsl
    rules:
      - alert: GemzslDown
        expr: absent(up{job="gemzsl"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica responds.
          description: Check the processes, and that Prometheus has the API key.
      - alert: GemzslNotReady
        expr: gemzsl_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready."
          description: Its log names the cause. Restart it if the model, not the state, has failed.
      - alert: GemzslFailing
        expr: >
          sum(rate(gemzsl_errors_total{code=~"internal_error|inference_failed|state_unavailable|out_of_memory"}[5m]))
          / sum(rate(gemzsl_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail with a server error."
          description: The dashboard shows the errors by code.
      - alert: GemzslOverloaded
        expr: >
          sum(rate(gemzsl_errors_total{code="overloaded"}[5m]))
          / sum(rate(gemzsl_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are rejected because of overload."
          description: Add replicas or cores.
      - alert: GemzslSlow
        expr: >
          histogram_quantile(0.99,
            sum by (le) (rate(gemzsl_request_seconds_bucket{route="/classify"}[5m]))) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The 99th percentile latency of /classify exceeds 2 seconds.
          description: The dashboard shows the latency by stage.
      - alert: GemzslManyUnknown
        expr: >
          sum(rate(gemzsl_answers_total{kind="unknown"}[1h]))
          / sum(rate(gemzsl_answers_total[1h])) > 0.5
          and sum(increase(gemzsl_answers_total[1h])) > 100
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $value | humanizePercentage }} of images are outside the model's domain."
          description: Check what clients send, and which model runs.
      - alert: GemzslMixedModels
        expr: count(count by (model_version) (gemzsl_info)) > 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Replicas run different models, so results differ between replicas.
          description: Finish or roll back the rollout.
      - alert: GemzslNearlyFull
        expr: max(gemzsl_registered_classes) > 90000
        for: 30m
        labels: {severity: info}
        annotations:
          summary: The registry is near its limit of 100,000 classes.
          description: Remove classes that are not in use.
