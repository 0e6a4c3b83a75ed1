# One API replica and two workers, on their own PostgreSQL and S3 server.
#
#   export LINCLASS_API_KEY=SECRET STORE_PASSWORD=ANOTHER    # the password: letters and digits only
#   docker compose -f deploy/compose.yaml up --build
name: linclass

x-keys: &keys
  AWS_ACCESS_KEY_ID: linclass
  AWS_SECRET_ACCESS_KEY: ${STORE_PASSWORD:?set STORE_PASSWORD}

x-replica: &replica
  build: ..
  restart: unless-stopped
  environment:
    <<: *keys
    AWS_ENDPOINT_URL: http://s3:8333
    LINCLASS_API_KEY: ${LINCLASS_API_KEY:?set LINCLASS_API_KEY}
    LINCLASS_DATABASE_URL: postgres://linclass:${STORE_PASSWORD}@postgres/linclass
    LINCLASS_STORAGE_URL: s3://linclass/store
    LINCLASS_LOG_FORMAT: json
  depends_on:
    postgres: { condition: service_healthy }
    bucket: { condition: service_completed_successfully }

services:
  api:
    <<: *replica
    command: [--role, api]
    ports: ["127.0.0.1:8080:8080"]
    mem_limit: 1g

  worker:
    <<: *replica
    command: [--role, worker]
    scale: 2
    mem_limit: 4g

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: linclass
      POSTGRES_PASSWORD: ${STORE_PASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, linclass]
      interval: 2s
      retries: 30

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -s3, -ip=s3, -master.telemetry=false, -master.volumeSizeLimitMB=1000, -volume.max=0]
    environment: *keys
    volumes: [s3:/data]

  bucket:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [sh, -c]
    command:
      - |
        ask() { echo "$$1" | weed shell -master=s3:9333 -filer=s3:8888; }
        until ask s3.bucket.list | grep -q linclass; do ask 's3.bucket.create -name linclass'; sleep 1; done
    depends_on: [s3]

volumes:
  postgres:
  s3:
