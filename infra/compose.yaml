# S3, a CDN and the daemon on one machine, for trying Sotto out. The password is for that alone.
#
#   docker compose -f infra/compose.yaml up --detach
#   docker compose -f infra/compose.yaml run --volume "$PWD:/data" build /data/codes.parquet --key code
#   sotto get E11.9
name: sotto

x-sotto: &sotto
  build: { context: .., dockerfile: infra/Dockerfile }
  depends_on:
    bucket: { condition: service_completed_successfully }
  environment:
    AWS_ACCESS_KEY_ID: sotto
    AWS_SECRET_ACCESS_KEY: only-for-trying
    AWS_ENDPOINT_URL: http://s3:9000
    AWS_ALLOW_HTTP: "true"

services:
  s3:
    image: quay.io/minio/minio:RELEASE.2025-04-22T22-12-26Z
    command: [server, /data]
    environment:
      MINIO_ROOT_USER: sotto
      MINIO_ROOT_PASSWORD: only-for-trying
      MINIO_UPDATE: "off"
    volumes: [s3:/data]
    healthcheck: { test: [CMD, mc, ready, local], interval: 2s, retries: 30 }

  # Makes the bucket, and opens public/ and nothing else.
  bucket:
    image: quay.io/minio/minio:RELEASE.2025-04-22T22-12-26Z
    depends_on:
      s3: { condition: service_healthy }
    environment:
      MC_HOST_s3: http://sotto:only-for-trying@s3:9000
    entrypoint: [sh, -c, mc mb --ignore-existing s3/sotto && mc anonymous set download s3/sotto/store/public/]

  cdn:
    image: nginx:1.28
    depends_on: [s3]
    environment:
      SOTTO_CDN_LISTEN: "8080"
      SOTTO_CDN_ORIGIN: http://s3:9000/sotto/store/public
    volumes: [./cdn:/etc/nginx/templates:ro]
    ports: ["127.0.0.1:8080:8080"]

  daemon:
    <<: *sotto
    command: [serve, "s3://sotto/store", --hints-url, "http://127.0.0.1:8080", --poll, 2s]
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:9090:9090"]

  build:
    <<: *sotto
    profiles: [build]
    entrypoint: [sotto, build, --to, "s3://sotto/store"]

volumes:
  s3:
