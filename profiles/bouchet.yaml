format: 1
title: Yale Bouchet
sources:
  - github.com/ycrc/ycrc.github.io, snippets/bouchet_partitions.md and docs/clusters-at-yale (ad914e486, 2026-08-20)
recognise:
  hosts: ["*.bouchet.ycrc.yale.edu"]
gpu_flag: gpus
omit: [--mem-per-gpu]
partition_lists: false
cards:
  rtx_5000_ada: {per_node: 4, max_cpus: 48, max_mem: 479GB}
  a40: {per_node: 4, max_cpus: 48, max_mem: 976GB}
  l40s: {per_node: 4, max_cpus: 48, max_mem: 976GB}
  h100: {per_node: 4, max_cpus: 48, max_mem: 976GB}
  rtx_pro_6000_blackwell: {per_node: 8, max_cpus: 128, max_mem: 2251GB}
  h200: {per_node: 8, max_cpus: 48, max_mem: 1995GB}
  # The docs' 193 is in decimal units, so the GPU counts as 180GB.
  b200: {per_node: 8, max_cpus: 128, max_mem: 2251GB}
routes:
  gpu: {partition: gpu, cards: [rtx_5000_ada, a40, l40s], max_runtime: 2d}
  h100: {partition: gpu_h100, cards: h100, max_runtime: 2d}
  rtx6000: {partition: gpu_rtx6000, cards: rtx_pro_6000_blackwell, max_runtime: 2d}
  h200: {partition: gpu_h200, cards: h200, max_runtime: 2d}
  b200: {partition: gpu_b200, cards: b200, max_runtime: 2d}
  devel:
    partition: gpu_devel
    cards: [rtx_5000_ada, rtx_pro_6000_blackwell, h200, b200]
    max_gpus: 2
    max_runtime: 6h
    on_request: true
  scavenge: {partition: scavenge_gpu, cards: all, max_runtime: 1d, on_request: true}
  day: {partition: day, max_cpus: 192, max_mem: 2251GB, max_runtime: 1d}
  week: {partition: week, max_cpus: 96, max_mem: 1536GB, min_runtime: 1d, max_runtime: 7d}
  bigmem: {partition: bigmem, max_cpus: 64, min_mem: 2251GB, max_mem: 4014GB, max_runtime: 1d}
modules:
  gpu: [CUDA]
