# Uses every key of format 1, as of commit 93cb868. Do not edit: later releases must read this file.
format: 1
extends: ./lab-site.yaml
name: smith-lab
title: Smith Lab
sources: ["Lab wiki, read 2027-01-02"]
recognise: {clusters: [smith], hosts: ["*.example.org"], env: {SMITH_SITE: "smith*"}}
gpu_flag: gpus
gpu_type: required
gpumem_gres: gpumem
gpumem_feature: vram
memory_flag: mem-per-cpu
partition_lists: false
time_tiers: [4h, 1d]
account: 0012345
flags: [--mail-type=NONE]
omit: [--requeue]
classes: [gpupr]
prefer: [large, l40s]
cuda: 12.10
cuda_modules: [cuda/12.4, cuda/12.8.2]
binds: [/scratch, "/data:/data:ro"]
scratch_variables: [LOCAL_SCRATCH]
resource_names: {ngpu: gpus, queue: ignore}
gpu_refusal_hint: Request GPU access from the lab manager.
modules: {all: [stack/2027], gpu: [cuda/12.8.2], amd: [rocm], mpi: [openmpi], container: [apptainer]}
cards:
  nvidia_h200: null
  nvidia_h200_nvl: null
  mi250: {vendor: amd}
  large:
    type: h100_sxm
    model: h100
    memory: 80GB
    vendor: nvidia
    features: [nvlink]
    per_node: 4
    min_gpus: 2
    max_gpus: 8
    max_nodes: 2
    max_cpus: 64
    min_mem: 1GB
    max_mem: 500GB
    min_runtime: 5m
    max_runtime: 2d
    min_cpus_per_gpu: 2
    max_cpus_per_gpu: 16
    max_mem_per_gpu: 120GB
    mem_per_cpu: 8GB
    on_request: true
routes:
  several-gpus: null
  cpu: {max_runtime: 2d}
  lab:
    cards: [large]
    partition: [smith, smith-spare]
    qos: priority
    constraint: ib
    cluster: smith
    account: smith
    account_suffix: _gpu
    modules: [arch/h100]
    flags: [--hint=nomultithread]
    omit: [--nodes]
    per_node: 3
    min_gpus: 1
    max_gpus: 6
    max_nodes: 3
    max_cpus: 48
    min_mem: 2GB
    max_mem: 400GB
    min_runtime: 10m
    max_runtime: 12:00:00
    min_cpus_per_gpu: 3
    max_cpus_per_gpu: 12
    max_mem_per_gpu: 100GB
    mem_per_cpu: 4GB
    on_request: true
  amd: {partition: amd, cards: mi250}
