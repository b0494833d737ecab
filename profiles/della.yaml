format: 1
title: Princeton Della
sources:
  - github.com/PrincetonUniversity/gpu_programming_intro, 04_gpu_tools/README.md (6267fb9, 2026-02-26)
  - "Users' public scripts, for time tiers (read 2027-01-02)"
recognise:
  hosts: ["della*.princeton.edu"]
gpu_flag: gres
gpu_type: never
time_tiers: [24h, 72h, 144h]
cards:
  a100-40gb: {features: [nomig, gpu40]}
  a100-80gb: {features: [gpu80]}
  a100-mig-40gb: {memory: 40GB, features: [intel, gpu40]}
  a100-mig-10gb: {features: [mig]}
  gh200: {}
routes:
  # The submit filter selects partition and QOS from the run time.
  gpu: {cards: [a100-40gb, a100-80gb, a100-mig-40gb, a100-mig-10gb]}
  arm: {partition: grace, cards: gh200, on_request: true}
  cpu: {}
modules:
  gpu: [cudatoolkit/12.8]
