format: 1
title: ETH Zurich Euler
sources:
  - 'The guides "Getting started with GPUs" and "GPU job submission with SLURM" (undated; read 2027-01-02)'
  - nf-core/configs conf/ethz_euler.config, for memory and time tiers (2024-09-23)
  - "Users' public scripts, for modules and the RTX PRO 6000 (read 2027-01-02)"
recognise:
  hosts: ["eu-login-*", "*.euler.ethz.ch"]
gpu_flag: gpus
gpumem_gres: gpumem
memory_flag: mem-per-cpu
time_tiers: [4h, 24h, 120h]
cards:
  rtx_2080_ti: {memory: 11GB, per_node: 8, max_cpus: 128, max_mem: 512GB}
  rtx_3090: {memory: 24GB, per_node: 8, max_cpus: 128, max_mem: 512GB}
  rtx_4090: {memory: 24GB, per_node: 8, max_cpus: 128, max_mem: 512GB}
  titan_rtx: {memory: 24GB, per_node: 8, max_cpus: 128, max_mem: 512GB}
  quadro_rtx_6000: {memory: 24GB, per_node: 8, max_cpus: 128, max_mem: 512GB}
  v100: {memory: 32GB, per_node: 8, max_cpus: 48, max_mem: 768GB}
  a100-pcie-40gb: {memory: 40GB, per_node: 8, max_cpus: 48, max_mem: 768GB}
  a100_80gb: {memory: 80GB, per_node: 10, max_cpus: 48, max_mem: 1024GB}
  # In the guides' examples, but no longer in their table.
  gtx_1080: {on_request: true}
  gtx_1080_ti: {on_request: true}
  # In users' scripts alone.
  nvidia_rtx_pro_6000: {on_request: true}
classes: [gpuhe, gpupr]
routes:
  # The submit filter selects the partition.
  gpu:
    cards: [rtx_2080_ti, rtx_3090, rtx_4090, titan_rtx, quadro_rtx_6000, v100, a100-pcie-40gb, a100_80gb]
  unlisted-gpu: {cards: [gtx_1080, gtx_1080_ti, nvidia_rtx_pro_6000]}
  cpu: {}
modules:
  gpu: [stack/2024-06, cuda/12.8.0]
cuda_modules: [cuda/12.1.1, cuda/12.4.1, cuda/12.8.0]
gpu_refusal_hint: Euler's GPUs are for shareholders only, so your group must have invested in GPU nodes.
