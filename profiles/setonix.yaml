format: 1
title: Pawsey Setonix
sources:
  - Pawsey's pages on running jobs and on GPU batch scripts (a copy, partly dated 2025-09-25)
  - nf-core/configs conf/pawsey_setonix.config, for the container module (2026-08-10)
recognise:
  clusters: [setonix]
  hosts: ["setonix-[0-9][0-9]", "setonix-[0-9][0-9].*"]
gpu_flag: gres
gpu_type: never
cards:
  # Each of an MI250X's two dies counts as a GPU.
  mi250x: {per_node: 8}
routes:
  # Only allocation packs may be requested: one GPU, 8 cores and an eighth of the memory.
  gpu: &packs
    partition: gpu
    cards: all
    account_suffix: -gpu
    max_cpus_per_gpu: 8
    max_mem_per_gpu: 29440MB
    max_runtime: 24h
    omit: [--mem, --ntasks, --ntasks-per-node, --ntasks-per-gpu, --cpus-per-task, --cpus-per-gpu]
  gpu-highmem: {<<: *packs, partition: gpu-highmem, min_mem: 230GB, max_mem_per_gpu: 58880MB}
  gpu-dev: {<<: *packs, partition: gpu-dev, max_nodes: 2, max_runtime: 4h, on_request: true}
  cpu: {partition: work, max_cpus: 128, max_mem: 230GB, max_runtime: 24h}
  long: {partition: long, max_nodes: 1, max_cpus: 128, max_mem: 230GB, min_runtime: 24h, max_runtime: 96h}
  highmem: {partition: highmem, max_nodes: 1, max_cpus: 128, min_mem: 230GB, max_mem: 980GB, max_runtime: 96h}
  debug: {partition: debug, max_nodes: 4, max_runtime: 1h, on_request: true}
modules:
  container: [singularity/4.1.0-slurm]
