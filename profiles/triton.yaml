format: 1
title: Aalto Triton
sources:
  - github.com/AaltoSciComp/scicomp-docs, triton/ref/gpu.rst and triton/tut/gpu.rst (eae514ff, 2026-08-21)
recognise:
  hosts: ["*.triton.aalto.fi"]
gpu_flag: gpus
# The tutorial's spelling. The reference page has both this and gpu-vram.
gpumem_gres: min-vram
cards:
  v100-16gb: {type: v100, per_node: 8}
  v100-32gb: {type: v100, per_node: 8}
  a100: {memory: 80GB, per_node: 4}
  h100: {per_node: 4}
  h200: {per_node: 8}
  b300: {per_node: 8}
  h200_3g.71gb: {per_node: 12}
  grace-h200: {type: h200, model: gh200, memory: 141GB, per_node: 2}
  # The docs seem to swap the sizes of these two, so the vendor's figures are used.
  mi100: {per_node: 1}
  mi210: {per_node: 2}
routes:
  # The submit filter selects the partition.
  gpu: {cards: [v100-16gb, v100-32gb, a100, h100, h200, b300]}
  slices: {cards: h200_3g.71gb}
  amd: {partition: gpu-amd, cards: [mi100, mi210]}
  arm: {partition: gpu-grace-h200-141g, cards: grace-h200, on_request: true}
  cpu: {}
modules:
  gpu: [triton/2024.1-gcc, cuda/12.2.1]
