# The dashboard and the alerts expect the job name `gemzsl`.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files:
  - alerts.yml
scrape_configs:
  - job_name: gemzsl
    authorization:
      credentials_file: /etc/prometheus/gemzsl-key
    static_configs:
      - targets: ["127.0.0.1:8000"]
