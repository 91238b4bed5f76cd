apiVersion: 1
providers:
  - name: flipstream
    folder: flipstream
    type: file
    options:
      path: /etc/grafana/dashboards
