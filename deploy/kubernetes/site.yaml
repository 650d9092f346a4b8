# The secrets `colosight` and `colosight-tls` are yours to create: see docs/deployment.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: colosight
data:
  # The clinic's, since reports show the time as its clocks do.
  time-zone: UTC
  colosight.toml: |
    dicom_host = "0.0.0.0"
    http_host = "0.0.0.0"
    destinations = ["PACS@192.0.2.10:104"]

    [[callers]]
    ae_title = "PACS"
    addresses = ["192.0.2.10"]

    [tls]
    http = true
    certificate = "/run/tls/tls.crt"
    key = "/run/tls/tls.key"

    [web]
    url = "https://colosight.example"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: colosight-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 500Gi}
