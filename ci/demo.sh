#!/bin/bash
# Runs the example workflow in a sandbox of each site named.
set -euo pipefail
snakefile=$(realpath "$(dirname "$0")/../examples/demo/Snakefile")
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT

for site in "$@"; do
    printf '\n===== The demo in a sandbox of %s =====\n\n' "$site"
    gpuslurm sandbox --site "$site" -- \
        snakemake --snakefile "$snakefile" --directory "$(mktemp --directory --tmpdir="$scratch")" \
        --executor gpuslurm -j 8
done
