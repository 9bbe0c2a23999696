# Triplane on one machine, with every service in containers of its own. docs/deploying.md is the manual.
#
#   docker compose up --detach --wait --scale executor=4

name: triplane

x-build: &build
  context: ../..
  dockerfile: deploy/compose/Dockerfile
  # Each is taken from the environment. The Dockerfile has the defaults.
  args: [GO_IMAGE, BASE_IMAGE, EXECUTOR_IMAGE, NATS_IMAGE, SEAWEEDFS_IMAGE, HAPROXY_IMAGE, RELEASE]

x-confined: &confined
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  restart: unless-stopped
  logging: {driver: local}

x-health: &health
  test: [CMD, triplane, health, "http://127.0.0.1:9700/readyz"]
  interval: 10s
  timeout: 10s
  start_period: 2m

x-after-init: &after-init
  init: {condition: service_completed_successfully}

x-config: &config ${TRIPLANE_CONFIG_DIR:-./config}:/etc/triplane:ro

x-nats: &nats
  <<: *confined
  image: triplane-nats
  depends_on: *after-init
  networks: [front, control, execution]
  healthcheck: {<<: *health, test: [CMD, /usr/local/bin/triplane, health, "http://127.0.0.1:8222/healthz"]}

# No service has a name, a port or a named volume of its own, so any number of each can run. The volume with no
# name is one for each container: scratch space and, for an executor, its name and its journal.
x-service: &service
  <<: *confined
  image: triplane
  environment: {TRIPLANE_CONFIG: /etc/triplane/triplane.yaml, TMPDIR: /var/lib/triplane}
  healthcheck: *health
  depends_on:
    provision: {condition: service_completed_successfully}
    buckets: {condition: service_completed_successfully}

services:
  # The five services.

  intake:
    <<: *service
    command: serve intake --listen 0.0.0.0:7700 --metrics-listen 0.0.0.0:9700
    volumes: [*config, "for-intake:/run/triplane:ro", /var/lib/triplane]
    env_file: [{path: "${TRIPLANE_SECRETS_DIR:-./secrets}/intake.env", required: false}]
    networks: [front, control, outside]

  scheduler:
    <<: *service
    command: serve scheduler --metrics-listen 0.0.0.0:9700
    volumes: [*config, "for-scheduler:/run/triplane:ro", /var/lib/triplane]
    env_file: [{path: "${TRIPLANE_SECRETS_DIR:-./secrets}/scheduler.env", required: false}]
    networks: [control, outside]

  executor:
    <<: *service
    image: triplane-executor
    build: {<<: *build, target: executor}
    command: serve executor --slots ${TRIPLANE_SLOTS:-4} --metrics-listen 0.0.0.0:9700
    volumes: [*config, "for-executor:/run/triplane:ro", /var/lib/triplane]
    env_file: [{path: "${TRIPLANE_SECRETS_DIR:-./secrets}/executor.env", required: false}]
    networks: [execution, egress]
    # Longer than --drain, so that running commands can finish.
    stop_grace_period: 45s
    # image/start-executor uses these to delegate the container's cgroup, and gives them up before Triplane starts.
    cap_add: [SYS_ADMIN, CHOWN, SETUID, SETGID, SETPCAP]
    cgroup: private
    security_opt:
      - no-new-privileges
      # Docker's own profile has no pivot_root.
      - seccomp=./executor-seccomp.json
      # Docker's own profile forbids every mount, even inside a new user namespace.
      - apparmor=unconfined
      # The kernel gives a sandbox its own /proc only if no part of the container's is masked.
      - systempaths=unconfined
    healthcheck: {<<: *health, test: [CMD, unprivileged, triplane, health, "http://127.0.0.1:9700/readyz"]}

  evidence:
    <<: *service
    command: serve evidence --metrics-listen 0.0.0.0:9700
    volumes: [*config, "for-evidence:/run/triplane:ro", /var/lib/triplane]
    env_file: [{path: "${TRIPLANE_SECRETS_DIR:-./secrets}/evidence.env", required: false}]
    networks: [control]

  cleanup:
    <<: *service
    command: serve cleanup --metrics-listen 0.0.0.0:9700
    volumes: [*config, "for-cleanup:/run/triplane:ro", /var/lib/triplane]
    env_file: [{path: "${TRIPLANE_SECRETS_DIR:-./secrets}/cleanup.env", required: false}]
    networks: [control]

  # What they stand on.

  door:
    <<: *confined
    image: triplane-door
    build: {<<: *build, target: door}
    depends_on: [intake]
    ports:
      - ${TRIPLANE_API_ADDRESS:-127.0.0.1:7700}:7700
      - ${TRIPLANE_NATS_ADDRESS:-127.0.0.1:4222}:4222
    networks: [public, front]
    stop_signal: SIGTERM

  nats-1:
    <<: *nats
    build: {<<: *build, target: nats}
    volumes: ["for-nats-1:/run/triplane:ro", "nats-1:/var/lib/nats"]

  nats-2:
    <<: *nats
    volumes: ["for-nats-2:/run/triplane:ro", "nats-2:/var/lib/nats"]

  nats-3:
    <<: *nats
    volumes: ["for-nats-3:/run/triplane:ro", "nats-3:/var/lib/nats"]

  s3:
    <<: *confined
    image: triplane-s3
    build: {<<: *build, target: s3}
    depends_on: *after-init
    volumes: ["for-s3:/run/triplane:ro", "s3:/var/lib/s3"]
    tmpfs: [/tmp]
    networks: [control, execution]
    healthcheck: {<<: *health, test: [CMD, /usr/local/bin/triplane, health, "http://127.0.0.1:8888/healthz"]}

  # These run at each `up`, and change nothing that is in place.

  init:
    <<: *confined
    image: triplane
    build: {<<: *build, target: triplane}
    restart: "no"
    entrypoint: []
    command: make-keys
    environment:
      TRIPLANE_HOSTS: ${TRIPLANE_HOSTS:-}
      TRIPLANE_NATS_TENANTS: ${TRIPLANE_NATS_TENANTS:-default}
    network_mode: none
    volumes:
      - keys:/keys
      - for-buckets:/for/buckets
      - for-cleanup:/for/cleanup
      - for-cli:/for/cli
      - for-evidence:/for/evidence
      - for-executor:/for/executor
      - for-intake:/for/intake
      - for-nats-1:/for/nats-1
      - for-nats-2:/for/nats-2
      - for-nats-3:/for/nats-3
      - for-provision:/for/provision
      - for-s3:/for/s3
      - for-scheduler:/for/scheduler

  provision:
    <<: *confined
    image: triplane
    restart: "no"
    command: provision --config /etc/triplane/triplane.yaml
    depends_on: [nats-1, nats-2, nats-3]
    volumes: [*config, "for-provision:/run/triplane:ro"]
    networks: [control]

  buckets:
    <<: *confined
    image: triplane
    restart: "no"
    entrypoint: make-buckets
    depends_on: [s3]
    volumes: ["for-buckets:/run/triplane:ro"]
    networks: [control]

  # The operator's command line: docker compose run --rm cli token create ci --role submit

  cli:
    <<: *confined
    image: triplane
    profiles: [cli]
    restart: "no"
    entrypoint: [sh, -c, 'TRIPLANE_TOKEN=$$(cat /run/triplane/operator.token) exec triplane "$$@"', cli]
    environment: {TRIPLANE_SERVER: "https://door:7700", TRIPLANE_CA_FILE: /run/triplane/ca.pem}
    volumes: ["for-cli:/run/triplane:ro"]
    networks: [front]

networks:
  # An executor shares a network with NATS and S3, and with no other service.
  front: {internal: true}
  control: {internal: true}
  execution: {internal: true}
  # The ways in and out.
  public: {}
  outside: {}
  egress: {}

volumes:
  # What to back up.
  keys: {}
  nats-1: {}
  nats-2: {}
  nats-3: {}
  s3: {}
  # Each container's share of keys.
  for-buckets: {}
  for-cleanup: {}
  for-cli: {}
  for-evidence: {}
  for-executor: {}
  for-intake: {}
  for-nats-1: {}
  for-nats-2: {}
  for-nats-3: {}
  for-provision: {}
  for-s3: {}
  for-scheduler: {}
