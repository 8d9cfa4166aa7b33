# PostgreSQL, Redis, a web process and two workers. docs/running-a-server/operations.md says what goes in `.env`.
name: cybernetics

x-server: &server
  build: .
  env_file: .env
  environment:
    DATABASE_URL: postgres://cybernetics:${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}@postgres/cybernetics
    # With a password, because a command that is granted the network can reach Redis too.
    REDIS_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}@redis/0
    # Workers put it in the links of pull requests and webhooks.
    CYBERNETICS_URL: ${CYBERNETICS_URL:-http://localhost:8000}
  volumes:
    - data:/data
  # bubblewrap needs user namespaces and a /proc of its own. An Ubuntu host must allow them too: see docs/running-a-server/sandbox.md.
  security_opt:
    - seccomp=unconfined
    - apparmor=unconfined
    - systempaths=unconfined
    - no-new-privileges:true
  cap_drop: [ALL]
  restart: unless-stopped
  stop_grace_period: 35s
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  web:
    <<: *server
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://localhost:8000/readyz')"]
      interval: 30s
      start_period: 30s

  worker:
    <<: *server
    command: [worker]
    deploy:
      replicas: 2

  migrate:
    <<: *server
    command: [migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: cybernetics
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cybernetics]
      interval: 2s
      retries: 30
    restart: unless-stopped

  redis:
    image: redis:7
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep PONG]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  data:
  postgres:
