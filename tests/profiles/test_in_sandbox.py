import pytest

from snakemake_executor_plugin_gpuslurm.discovery.load import load_site
from snakemake_executor_plugin_gpuslurm.sites.load import list_bundled_names

SNAKEFILE = """
rule on_gpu:
    input: "cpu.txt"
    output: "gpu.txt"
    resources: gpus=1, runtime=10
    shell: "echo $SLURM_JOB_ID ${{SLURM_JOB_PARTITION}} ${{CUDA_VISIBLE_DEVICES:-}} > {output}"

rule on_cpu:
    output: "cpu.txt"
    resources: runtime=10
    shell: "echo $SLURM_JOB_ID ${{SLURM_JOB_PARTITION}} ${{CUDA_VISIBLE_DEVICES:-}} > {output}"
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", list_bundled_names())
def test_gpu_job_and_cpu_job_run(name, cluster, tmp_path):
    site = load_site(name)
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    command = ["snakemake", "--executor", "gpuslurm", "--jobs", 2, "--gpuslurm-site", name]
    cluster(site).check_output(*command, cwd=tmp_path, timeout=120)
    gpu_job, gpu_partition, *devices = (tmp_path / "gpu.txt").read_text().split()
    cpu_job, cpu_partition = (tmp_path / "cpu.txt").read_text().split()
    assert gpu_job != cpu_job
    assert gpu_partition != cpu_partition
    assert devices or site.gpu_flag == "none"
