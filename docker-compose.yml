# It needs an .env file with keys and passwords. docs/deployment.md has the steps.
name: controlplane

x-product: &product
  build: .
  env_file: .env
  environment:
    DATABASE_URL: postgres://controlplane:${POSTGRES_PASSWORD:?put it in .env}@postgres/controlplane
    REDIS_URL: redis://:${REDIS_PASSWORD:?put it in .env}@redis/0
    CONTROLPLANE_SECRET_KEY: ${CONTROLPLANE_SECRET_KEY:?put it in .env}
    CONTROLPLANE_ENCRYPTION_KEYS: ${CONTROLPLANE_ENCRYPTION_KEYS:?put it in .env}
    CONTROLPLANE_URL: ${CONTROLPLANE_URL:-http://localhost:8000}
    # Only this host's own proxy can reach the port.
    FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-*}
  read_only: true
  tmpfs: [/tmp, "/home/controlplane:uid=10001"]
  cap_drop: [ALL]
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

# Fetched repositories and charts, and scratch space. It may be removed while the services are stopped.
x-cache: &cache ["cache:/var/cache/controlplane"]

x-check: &check
  interval: 30s
  timeout: 20s
  start_period: 30s

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: controlplane
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=controlplane]
      interval: 5s
      retries: 12

  redis:
    image: redis:8
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?put it in .env}", --maxmemory-policy, noeviction, --save, ""]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?put it in .env}
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s

  migrate:
    <<: *product
    command: [controlplane, upgrade]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *product
    command: [controlplane, web, "--bind=0.0.0.0:8000"]
    volumes: *cache
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz')"]

  worker:
    <<: *product
    command: [controlplane, worker]
    volumes: *cache
    healthcheck: {<<: *check, test: [CMD, controlplane, healthcheck, worker]}

  watch:
    <<: *product
    command: [controlplane, watch]
    healthcheck: {<<: *check, test: [CMD, controlplane, healthcheck, watch]}

  beat:
    <<: *product
    command: [controlplane, beat]
    healthcheck: {<<: *check, test: [CMD, controlplane, healthcheck, beat]}

volumes:
  cache:
  postgres:
