# Scaled mode. Put POSTGRES_PASSWORD and NACE_REVIEW_SECRET_KEY in .env; see docs/deployment.md.
name: nace-review

x-app: &app
  build: .
  init: true
  restart: unless-stopped
  env_file:
    - path: .env
      required: false
  environment:
    NACE_REVIEW_DATABASE_URL: postgresql://nace:${POSTGRES_PASSWORD:?set it in .env}@postgres/nace
    NACE_REVIEW_REDIS_URL: redis://:${POSTGRES_PASSWORD:?set it in .env}@redis:6379/0
    NACE_REVIEW_SECRET_KEY: ${NACE_REVIEW_SECRET_KEY:?set it in .env}
    # AGENTS names a folder on this machine that holds a langgraph.json.
    NACE_REVIEW_AGENTS_DIR: ${AGENTS:+/agents}
    # The port below is open to this machine alone, so whoever connects is your proxy.
    NACE_REVIEW_TRUSTED_PROXIES: ${NACE_REVIEW_TRUSTED_PROXIES:-172.16.0.0/12,192.168.0.0/16}
  volumes:
    - data:/data
    - agent-folders:/data-agents
    - ${AGENTS:-no-agents}:/agents:ro
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  migrate:
    <<: *app
    command: [migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: *app
    command: [serve, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as u; u.urlopen("http://127.0.0.1:8000/healthz", timeout=4)
      interval: 10s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *app
    command: [worker]
    stop_grace_period: 60s
    healthcheck:
      test: [CMD, nace-review, worker, --check]
      interval: 60s
      timeout: 20s
      start_period: 30s
    deploy:
      replicas: 2

  postgres:
    image: postgres:16
    restart: unless-stopped
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: nace
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, nace]
      interval: 5s
      start_period: 30s

  # Redis only wakes things up, so it keeps nothing. The password keeps agents out.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${POSTGRES_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${POSTGRES_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

volumes:
  agent-folders:
  data:
  no-agents:
  postgres:
