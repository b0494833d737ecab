format: 1
title: NC State Hazel
sources:
  - 'The guide "GPU Jobs with Slurm" (undated; read 2027-01-02)'
  - https://hpc.ncsu.edu/RunningJobs/Resources.php, for partitions and time limits (read 2027-01-02)
  - nf-core/configs conf/hazel.config and users' public scripts, for containers (2026-08-12)
recognise:
  hosts: ["*.hpc.ncsu.edu"]
gpu_flag: gres
gpu_type: required
cards:
  rtx_2080: {memory: 8GB, per_node: 4}
  a10: {memory: 24GB, per_node: 2}
  a30: {memory: 24GB, per_node: 2}
  a100: {memory: 40GB, per_node: 4}
  l40: {memory: 48GB, per_node: 4}
  l40s: {memory: 48GB, per_node: 4}
  h100: {memory: 80GB, per_node: 4}
  h200: {memory: 141GB, per_node: 4}
  # Current frameworks no longer run on Pascal.
  gtx1080: {memory: 8GB, per_node: 2, on_request: true}
  p100: {memory: 16GB, per_node: 2, on_request: true}
routes:
  # The guide puts short_gpu on gpu, the other pages on gpu_partners. Reconciliation keeps the valid one.
  short: {partition: gpu, qos: short_gpu, cards: all, min_runtime: 1m, max_runtime: 119m}
  short-partners: {partition: gpu_partners, qos: short_gpu, cards: all, min_runtime: 1m, max_runtime: 119m}
  gpu: {partition: gpu, cards: all, max_runtime: 4d}
  cpu: {partition: compute, max_runtime: 4d}
  cpu-long: {partition: compute, qos: long, min_runtime: 4d, max_runtime: 10d}
  cpu-partners: {partition: compute_partners, qos: short, max_runtime: 2h, on_request: true}
modules:
  gpu: [cuda]
  mpi: [openmpi]
  container: [apptainer]
cuda_modules: [cuda/12.2]
