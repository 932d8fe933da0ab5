# A scheduler and workers on one machine. See docs/deploy.md.
name: sweeps

x-container: &container
  image: mixture-sweeps
  pull_policy: never
  # Compose preserves a key's owner and mode, so the container must run as that owner to read it.
  user: ${SWEEPS_USER:?set it to the owner of deploy/tls, as UID:GID}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  scheduler:
    <<: *container
    command: dask scheduler --protocol tls --interface eth0 --port 8786 --dashboard-address 127.0.0.1:8787
    ports: ["${SWEEPS_LISTEN:-127.0.0.1}:8786:8786"]
    secrets:
      - { source: ca, target: /run/tls/ca.pem }
      - { source: scheduler, target: /run/tls/own.pem }

  worker:
    <<: *container
    command: >-
      dask worker tls://scheduler:8786 --interface eth0 --worker-port 8788 --nanny-port 8789
      --no-dashboard --dashboard-address 127.0.0.1:8790
    cpus: ${SWEEPS_CORES:-2} # Dask starts one thread for each CPU.
    depends_on: [scheduler]
    secrets:
      - { source: ca, target: /run/tls/ca.pem }
      - { source: worker, target: /run/tls/own.pem }
    # Only `sweeps submit` needs env_file and volumes. OUT must have the same path in the container and on the host.
    env_file: [{ path: s3.env, required: false }]
    volumes:
      - { type: bind, source: "${PWD}/results", target: "${PWD}/results", bind: { create_host_path: false } }

secrets:
  ca: { file: tls/ca.pem }
  scheduler: { file: tls/scheduler.pem }
  worker: { file: tls/worker.pem }
