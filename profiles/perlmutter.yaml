format: 1
title: NERSC Perlmutter
sources:
  - docs.nersc.gov/jobs/policy and its GPU affinity examples (undated copies; read 2027-01-02)
  - github.com/NERSC/sc25-dl-tutorial (8c6ccde, 2025-11-16)
  - "Users' public notes that quote those docs, for time limits and the hbm features (read 2027-01-02)"
recognise:
  env: {NERSC_HOST: perlmutter}
gpu_flag: gpus
gpu_type: never
cards:
  a100-40gb: {features: hbm40g, per_node: 4, max_cpus: 128, max_mem: 256GB}
  a100-80gb: {features: hbm80g, per_node: 4, max_cpus: 128, max_mem: 256GB}
routes:
  # Each GPU is allocated with a quarter of a node: 32 hardware threads and nominally 64 GB.
  shared:
    constraint: gpu
    qos: shared
    cards: all
    max_gpus: 2
    max_nodes: 1
    min_cpus_per_gpu: 32
    max_cpus_per_gpu: 32
    max_mem_per_gpu: 55GB
    max_runtime: 48h
    omit: [--mem]
  regular: {constraint: gpu, qos: regular, cards: all, max_runtime: 48h, whole_nodes: true}
  debug: {constraint: gpu, qos: debug, cards: all, max_nodes: 8, max_runtime: 30m, on_request: true}
  preempt: {constraint: gpu, qos: preempt, cards: all, max_runtime: 48h, on_request: true}
  cpu-shared: {constraint: cpu, qos: shared, max_nodes: 1, max_cpus: 128, max_mem: 256GB, max_runtime: 48h}
  cpu: {constraint: cpu, qos: regular, max_cpus: 256, max_mem: 512GB, max_runtime: 48h, whole_nodes: true}
