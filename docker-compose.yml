# Kafka, workers, a simulated fleet, Prometheus and Grafana. See docs/deployment.md.
name: flipstream

x-worker: &worker
  build: .
  command: [run, --broker, "kafka:19092", --token-file, /data/token, --log-format, json]
  volumes: ["token:/data:ro"]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:6066/readyz')"]
    interval: 10s
    timeout: 10s
    start_period: 120s
  depends_on:
    kafka: {condition: service_healthy}
    token: {condition: service_completed_successfully}
  stop_grace_period: 30s
  restart: unless-stopped
  init: true

x-simulator: &simulator
  build: .
  healthcheck: {disable: true}
  depends_on:
    page: {condition: service_healthy}
  restart: unless-stopped
  init: true

services:
  kafka:
    image: apache/kafka:4.3.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s
      timeout: 30s
      start_period: 60s
    stop_grace_period: 30s
    restart: unless-stopped

  # Makes a random token at the first start. To read it: docker compose exec page cat token
  token:
    build: .
    entrypoint:
      - sh
      - -c
      - umask 077; test -s token || python -c 'import secrets; print(secrets.token_hex(16))' > token
    volumes: ["token:/data"]
    healthcheck: {disable: true}

  # A worker like the others, and the one that has a port on the host.
  page:
    <<: *worker
    ports: ["127.0.0.1:6066:6066"]

  # docker compose up --detach --scale worker=3
  worker: *worker

  simulator:
    <<: *simulator
    command: [simulate, --broker, "kafka:19092", --coins, "20", --rate, "1000", --flips, "1e12"]

  simulator-bent:
    <<: *simulator
    command: [simulate, --broker, "kafka:19092", --coin, bent, --bias, "0.65", --rate, "50", --flips, "1e12"]

  prometheus:
    image: prom/prometheus:v3.13.1
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 30s
    restart: unless-stopped

  # It has no accounts, so no password: whoever is on this machine may look, and nobody may edit.
  grafana:
    image: grafana/grafana:13.1.1
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 60s
    depends_on:
      prometheus: {condition: service_healthy}
    restart: unless-stopped

volumes:
  kafka:
  token:
  prometheus:
  grafana:
