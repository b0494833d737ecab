format: 1
title: IDRIS Jean Zay
sources:
  - www.idris.fr/en/docs/jean-zay/slurm, for the V100 and CPU partitions (undated; read 2027-01-02)
  - github.com/IDRIS-CNRS/DLO-JZ, for accounts and the A100's constraint and module (3a22811, 2025-10-20)
  - "Users' public scripts, for the H100, the names of QOS, and host memory (read 2027-01-02)"
recognise:
  hosts: ["jean-zay*"]
gpu_flag: gres
gpu_type: never
# Host memory is allocated per core. Each mem_per_cpu is an estimate, rounded down from the nodes' sizes.
omit: [--mem, --mem-per-gpu]
flags: [--hint=nomultithread]
cards:
  v100-16gb: {features: v100-16g}
  v100-32gb: {features: v100-32g}
  v100-32gb-eight: {model: v100-32gb}
  a100: {memory: 80GB, features: a100, per_node: 8, max_cpus: 64, mem_per_cpu: 7GB}
  h100: {features: h100, per_node: 4, max_cpus: 96, mem_per_cpu: 3900MB}
routes:
  v100: &v100
    cards: [v100-16gb, v100-32gb]
    qos: qos_gpu-t3
    account_suffix: "@v100"
    per_node: 4
    max_cpus: 40
    mem_per_cpu: 3900MB
    max_runtime: 20h
  v100-long: {<<: *v100, qos: qos_gpu-t4, min_runtime: 20h, max_runtime: 100h}
  v100-dev: {<<: *v100, qos: qos_gpu-dev, max_runtime: 2h, on_request: true}
  v100-eight: &v100-eight
    {<<: *v100, partition: gpu_p2, cards: v100-32gb-eight, per_node: 8, max_cpus: 24, min_gpus: 5, mem_per_cpu: 15GB}
  v100-eight-long: {<<: *v100-eight, qos: qos_gpu-t4, min_runtime: 20h, max_runtime: 100h}
  a100: &a100
    cards: a100
    constraint: a100
    qos: qos_gpu_a100-t3
    account_suffix: "@a100"
    modules: [arch/a100]
    max_runtime: 20h
  a100-dev: {<<: *a100, qos: qos_gpu_a100-dev, max_runtime: 2h, on_request: true}
  h100: &h100
    cards: h100
    constraint: h100
    qos: qos_gpu_h100-t3
    account_suffix: "@h100"
    modules: [arch/h100]
    max_runtime: 20h
  h100-long: {<<: *h100, qos: qos_gpu_h100-t4, min_runtime: 20h, max_runtime: 100h}
  h100-dev: {<<: *h100, qos: qos_gpu_h100-dev, max_runtime: 2h, on_request: true}
  cpu: &cpu {account_suffix: "@cpu", max_cpus: 40, mem_per_cpu: 3900MB, max_runtime: 20h}
  cpu-long: {<<: *cpu, qos: qos_cpu-t4, min_runtime: 20h, max_runtime: 100h}
modules:
  container: [singularity]
