# Settings shared by the general-purpose clusters of the Digital Research Alliance of Canada.
format: 1
sources:
  - docs.alliancecan.ca, "Using GPUs with Slurm" (a copy of 2026-04-12)
  - docs.alliancecan.ca, for time tiers (an undated copy; read 2027-01-02)
  - nf-core/configs conf/alliance_canada.config, for CC_CLUSTER and the time limit (2026-04-17)
  - "Users' public scripts, for modules (read 2027-01-02)"
gpu_flag: gpus-per-node
gpu_type: required
time_tiers: [3h, 12h, 24h, 72h]
routes:
  # The submit filter selects the partition.
  gpu: {cards: all, max_runtime: 7d}
  cpu: {max_runtime: 7d}
modules:
  gpu: [cuda]
  container: [apptainer]
