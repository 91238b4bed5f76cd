global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  # One job for each application. The alerts look for "flipstream" in its name.
  - job_name: flipstream
    # Compose answers a service's name with the address of each of its containers.
    dns_sd_configs:
      - names: [page, worker]
        type: A
        port: 6066
        refresh_interval: 10s
