format: 1
title: CSC Roihu
sources:
  - github.com/CSCfi/csc-user-guide, docs/computing/running (dff081f23, 2026-08-21)
recognise:
  hosts: ["roihu-[cg]pu-login*", "roihu-[cg]pu.csc.fi"]
gpu_flag: gres
gpu_type: required
cards:
  gh200: {memory: 95GB, per_node: 4, max_cpus_per_gpu: 72, max_mem_per_gpu: 217GB}
routes:
  gpu: {partition: gpumedium, cards: all, max_gpus: 4, max_nodes: 4, max_runtime: 36h}
  gpu-large: {partition: gpularge, cards: all, min_gpus: 4, max_nodes: 10, max_runtime: 36h, on_request: true}
  gpu-test: {partition: gputest, cards: all, max_nodes: 2, max_runtime: 15m, on_request: true}
  cpu: {partition: small, max_nodes: 1, max_cpus: 384, max_mem: 1500GB, max_runtime: 72h}
  cpu-long: {partition: longrun, max_nodes: 1, max_cpus: 192, max_mem: 1500GB, min_runtime: 72h, max_runtime: 10d}
  cpu-nodes: {partition: medium, max_nodes: 6, max_cpus: 384, max_mem: 744GB, max_runtime: 36h, whole_nodes: true}
  hugemem: {partition: hugemem, max_nodes: 1, max_cpus: 128, min_mem: 1500GB, max_mem: 6037GB, max_runtime: 36h}
  cpu-test: {partition: test, max_nodes: 2, max_runtime: 15m, on_request: true}
