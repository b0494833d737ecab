# yaml-language-server: $schema=/SITE_PACKAGES/snakemake_executor_plugin_gpuslurm/sites/site.schema.json
# State only what differs from the site that this extends. `gpuslurm check FILE` tests it.
format: 1
name: discovered
extends: discovered

# It inherits these cards: nvidia_h200, nvidia_h200_nvl, nvidia_l40s; and these routes: gpu, cpu,
# gpu-cpu.

# The account to charge.
# account: my-lab

# Cards to choose first, where they fit.
# prefer: [nvidia_h200]

# The lab's own partition, which is tried before the site's. A route without `cards` is for CPU jobs.
# routes:
#   lab: {partition: my-lab-gpu, cards: all}

# Modules for GPU jobs, in place of the site's.
# modules:
#   gpu: [cuda]

# Folders to bind into containers.
# binds: [/scratch]
