# A whole farm on one machine; docs/farm.md has the rest.
#   deploy/make-env && docker compose up --detach --build --wait
name: clfarm

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    options: {max-size: 10m, max-file: "3"}

x-farm: &farm
  CLFARM_REDIS_URL: redis://:${FARM_REDIS_PASSWORD:?run deploy/make-env}@redis:6379/0
  CLFARM_S3_URL: s3://clfarm
  AWS_ENDPOINT_URL: http://garage:3900
  AWS_DEFAULT_REGION: us-east-1
  AWS_ACCESS_KEY_ID: ${FARM_KEY_ID:?run deploy/make-env}
  AWS_SECRET_ACCESS_KEY: ${FARM_SECRET_KEY:?run deploy/make-env}
  AWS_EC2_METADATA_DISABLED: "true"

x-worker: &worker
  <<: *confined
  command: [clfarm, worker]
  environment: *farm
  init: true
  stop_grace_period: 30s
  depends_on:
    redis: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}
  healthcheck: &health
    test: [CMD, python, /opt/clfarm/deploy/health.py, worker]
    interval: 15s
    timeout: 15s
    start_period: 2m

services:
  redis:
    <<: *confined
    image: redis:8.8.0-alpine
    user: redis
    # The settings come on standard input, which keeps the password off every command line.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        bind 0.0.0.0
        port 6379
        requirepass "$$REDISCLI_AUTH"
        dir /data
        appendonly yes
        appendfsync always
        save ""
        maxmemory-policy noeviction
        END
    environment:
      REDISCLI_AUTH: ${FARM_REDIS_PASSWORD:?run deploy/make-env}
    ports: ["${FARM_LISTEN:-127.0.0.1}:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s
      start_period: 1m

  garage:
    <<: *confined
    build: {context: ., target: garage}
    command: [/garage, server]
    environment:
      GARAGE_CONFIG_FILE: /etc/garage.toml
      GARAGE_RPC_SECRET: ${GARAGE_RPC_SECRET:?run deploy/make-env}
      GARAGE_ADMIN_TOKEN: ${GARAGE_ADMIN_TOKEN:?run deploy/make-env}
      RUST_LOG: warn
    ports: ["${FARM_LISTEN:-127.0.0.1}:3900:3900"]
    volumes: ["garage:/var/lib/garage"]
    stop_grace_period: 15s
    healthcheck:
      test: [CMD, /garage, status]
      interval: 5s
      start_period: 1m

  bucket:
    <<: *confined
    build: {context: ., target: clfarm}
    command: [python, /opt/clfarm/deploy/make_bucket.py, "garage:3903", clfarm]
    restart: "no"
    environment:
      GARAGE_ADMIN_TOKEN: ${GARAGE_ADMIN_TOKEN:?run deploy/make-env}
      AWS_ACCESS_KEY_ID: ${FARM_KEY_ID:?run deploy/make-env}
      AWS_SECRET_ACCESS_KEY: ${FARM_SECRET_KEY:?run deploy/make-env}
    depends_on:
      garage: {condition: service_healthy}

  scheduler:
    <<: *worker
    build: {context: ., target: clfarm}
    command: [clfarm, scheduler]
    environment:
      <<: *farm
      CLFARM_SIGNING_KEY: ${FARM_SIGNING_KEY:-}
      CLFARM_PUBLISH_ENDPOINT_URL: ${FARM_PUBLISH_ENDPOINT_URL:-}
      CLFARM_PUBLISH_DEFAULT_REGION: ${FARM_PUBLISH_DEFAULT_REGION:-}
      CLFARM_PUBLISH_ACCESS_KEY_ID: ${FARM_PUBLISH_ACCESS_KEY_ID:-}
      CLFARM_PUBLISH_SECRET_ACCESS_KEY: ${FARM_PUBLISH_SECRET_ACCESS_KEY:-}
    healthcheck:
      <<: *health
      test: [CMD, python, /opt/clfarm/deploy/health.py, scheduler]

  server:
    <<: *worker
    build: {context: ., target: clfarm}
    command: [clfarm, serve, --listen, "0.0.0.0:8470"]
    environment:
      <<: *farm
      CLFARM_MAX_REQUEST: ${FARM_MAX_REQUEST:-}
    # It can face a network that Redis and Garage do not.
    ports: ["${FARM_SERVER_LISTEN:-${FARM_LISTEN:-127.0.0.1}}:8470:8470"]
    healthcheck:
      <<: *health
      test: [CMD, python, /opt/clfarm/deploy/health.py, server, "8470"]

  # By a steady host name the farm knows that a new driver has replaced an old one.
  worker-cpu:
    <<: *worker
    hostname: ${FARM_HOST:-farm}-cpu
    build:
      context: .
      target: clfarm
      args: {DRIVER_PACKAGES: pocl-opencl-icd binutils}

  worker-nvidia:
    <<: *worker
    hostname: ${FARM_HOST:-farm}-nvidia
    profiles: [nvidia]
    build:
      context: .
      target: clfarm
      args: {DRIVER_LIBRARY: libnvidia-opencl.so.1}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu, compute, utility]}

  worker-amd:
    <<: *worker
    hostname: ${FARM_HOST:-farm}-amd
    profiles: [amd]
    build:
      context: .
      target: clfarm
      args: {BASE: "rocm/dev-ubuntu-24.04:6.4.4", DRIVER_PACKAGES: rocm-opencl-runtime}
    devices: [/dev/kfd, /dev/dri]
    group_add: ["${FARM_RENDER_GROUP:-video}"]

  worker-intel:
    <<: *worker
    hostname: ${FARM_HOST:-farm}-intel
    profiles: [intel]
    build:
      context: .
      target: clfarm
      args: {DRIVER_PACKAGES: intel-opencl-icd}
    devices: [/dev/dri]
    group_add: ["${FARM_RENDER_GROUP:-video}"]

volumes:
  redis:
  garage:
