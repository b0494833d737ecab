rule all:
    input: "model-1", "simulated", "second", "failed"


rule train:
    output: "model-{seed}"
    threads: 2
    resources: gpus=2, gpu_model="l40s", gpumem="20GB", mem_mb=2000, runtime=30, licenses=1
    shell: "sleep 3; touch {output}"


# An MPI job without GPUs or `nodes` has an unknown node count.
rule simulate:
    output: "simulated"
    resources: mpi="srun", tasks=2, mem_mb=1000, runtime=10
    shell: "touch {output}"


rule first:
    output: "first"
    group: "pipeline"
    resources: mem_mb=1000, runtime=5
    shell: "touch {output}"


rule second:
    input: "first"
    output: "second"
    group: "pipeline"
    resources: mem_mb=1000, runtime=5
    shell: "touch {output}"


rule fail:
    output: "failed"
    resources: mem_mb=1000, runtime=5
    shell: "exit 1"


# The remaining rules are only passed to `gpuslurm plan`.
checkpoint split:
    output: "chunks"
    resources: gpus=1, gpumem="60GB", partition="gpu"
    shell: "touch {output}"


rule input_dependent:
    input: "chunks"
    output: "merged"
    resources: mem_mb=lambda wildcards, input: 2 * input.size_mb
    shell: "touch {output}"


rule oversized:
    output: "oversized"
    resources: gpus=1, gpumem="500GB"
    shell: "touch {output}"
