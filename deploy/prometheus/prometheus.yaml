rule_files: [alerts.yaml]

scrape_configs:
  - job_name: colosight
    scrape_interval: 30s
    # A reader's token, from `colosight user token`.
    authorization: {credentials_file: /etc/prometheus/colosight.token}
    static_configs:
      - targets: ["127.0.0.1:8080"]
