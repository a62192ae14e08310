# Temporal and the store on PostgreSQL, the Web UI, workers and the API. See docs/guides/deploy.md.
name: perdure

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-health: &health
  interval: 5s
  timeout: 8s
  retries: 12
  start_period: 30s

x-admin-tools: &admin-tools
  <<: *service
  image: temporalio/admin-tools:1.31.0
  restart: on-failure:5
  user: "1000"
  volumes: ["./deploy:/deploy:ro"]

x-app: &app
  <<: *service
  build: .
  init: true
  user: "1000"
  env_file: [{ path: .env, required: false }] # the providers' keys, and any other setting
  depends_on:
    temporal-namespace: { condition: service_completed_successfully }

x-app-environment: &app-environment
  TEMPORAL_ADDRESS: temporal:7233
  TEMPORAL_NAMESPACE: default
  PERDURE_UI_URL: http://localhost:8080
  PERDURE_DATABASE_URL: postgresql://postgres:${POSTGRES_PASSWORD}@postgres:5432/perdure
  BANK_DATABASE_URL: postgresql://postgres:${POSTGRES_PASSWORD}@postgres:5432/bank
  COMMUNITY_DATABASE_URL: postgresql://postgres:${POSTGRES_PASSWORD}@postgres:5432/community

services:
  postgres:
    <<: *service
    image: pgvector/pgvector:0.8.2-pg17
    user: postgres
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put one in .env, made with openssl rand -hex 32}
    command: [postgres, -c, max_connections=300]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      # Over TCP, which is closed until the databases have been made.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]

  temporal-schema:
    <<: *admin-tools
    command: [sh, /deploy/temporal-schema.sh]
    environment:
      SQL_PASSWORD: ${POSTGRES_PASSWORD}
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    <<: *service
    image: temporalio/server:1.31.0
    user: "1000"
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: postgres
      POSTGRES_PWD: ${POSTGRES_PASSWORD}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /deploy/temporal-tuning.yaml
    volumes: ["./deploy:/deploy:ro"]
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "7233"]

  temporal-namespace:
    <<: *admin-tools
    command: [sh, /deploy/temporal-namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    <<: *service
    image: temporalio/ui:2.49.1
    user: temporal
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      temporal: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, nc, -z, 127.0.0.1, "8080"]

  worker:
    <<: *app
    command: [perdure, worker]
    environment:
      <<: *app-environment
      PERDURE_HEALTH_PORT: "8001"
    deploy: { replicas: 2 }
    stop_grace_period: 45s # longer than PERDURE_SHUTDOWN_GRACE
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8001/readyz')"]

  api:
    <<: *app
    command: [perdure, serve, --host, 0.0.0.0, --port, "8000"] # refuses to start without PERDURE_JWT_ settings
    environment: *app-environment
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 20s
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]

  ollama:
    <<: *service
    profiles: [ollama]
    image: ollama/ollama:0.24.0
    user: "1000"
    environment:
      HOME: /home/ubuntu # the image's folder for this user, whose owner a new volume takes
    volumes: ["ollama:/home/ubuntu"]
    healthcheck:
      <<: *health
      test: [CMD, ollama, list]

  jaeger:
    <<: *service
    profiles: [traces]
    image: jaegertracing/jaeger:2.17.0
    user: "10001"
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:16686/"]

volumes:
  postgres:
  ollama:
