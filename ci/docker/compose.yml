# An overlay for slurm-docker-cluster: two GPU workers with stub GPUs, and the checkout in /src.
services:
  slurmctld:
    ports: !reset []
    volumes:
      - ${CHECKOUT:?}:/src:ro

  gpu-worker:
    entrypoint: [/stub-gpus.sh]
    command: [slurmd-gpu]
    volumes:
      - ${CHECKOUT:?}/ci/docker/stub-gpus.sh:/stub-gpus.sh:ro
    deploy: !override
      replicas: 2
