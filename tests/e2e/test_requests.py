"""Requests that Snakemake or Slurm could silently turn into others."""

import pytest
from workflows import make_single_rule_snakefile

from snakemake_executor_plugin_gpuslurm.sandbox.layout import Nodes


@pytest.mark.parametrize(
    ("resources", "arguments"),
    [
        ("gpus=0.25", []),
        ("gpu=lambda wildcards: 1.5", []),
        ("runtime=5", ["--set-resources", "work:gpus=0.5"]),
        ("runtime=5", ["--default-resources", "gpus=1/3"]),
    ],
)
def test_a_fraction_of_a_gpu_is_rejected(cluster, make_workflow, resources, arguments):
    workflow = make_workflow(cluster("platform-r"), make_single_rule_snakefile(resources))
    assert "jobs_per_gpu" in workflow.run(*arguments, status=1)
    assert not workflow.list_calls("sbatch")


def test_gpumem_is_not_rounded_down(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"), make_single_rule_snakefile("gpus=1.0, gpumem=48.4", "RECORD")
    )
    workflow.run()
    assert "h200" in workflow.read_variables("out")["SLURMD_NODENAME"]


def test_all_memory_and_no_time_limit_reach_slurm(start_small_cluster, make_workflow):
    cluster = start_small_cluster(
        nodes=[Nodes("cpu", memory=9000)], partitions={"main": "Default=YES DefaultTime=5"}
    )
    extra = "--mem=0G --time=0 --nodes=1-1 --export=ALL,MODE=fast"
    workflow = make_workflow(cluster, make_single_rule_snakefile(f"slurm_extra='{extra}'", "RECORD"))
    workflow.run()
    variables = workflow.read_variables("out")
    assert (variables["MODE"], "SLURM_NTASKS" in variables) == ("fast", False)
    assert variables["TimeLimit"] in ("UNLIMITED", "365-00:00:00")
    assert "mem=9000M" in variables.get("AllocTRES", variables.get("TRES"))


def test_gpus_per_task_gives_each_task_its_own_device(start_small_cluster, make_workflow):
    workflow = make_workflow(
        start_small_cluster(),
        make_single_rule_snakefile(
            "slurm_extra='-n2 --gpus-per-task=1'", "srun printenv CUDA_VISIBLE_DEVICES > out"
        ),
    )
    workflow.run()
    assert sorted(workflow.read_lines("out")) == ["0", "1"]


def test_the_nodes_of_a_job_have_one_gpu_model(start_small_cluster, make_workflow):
    nodes = [Nodes("t4", gres="gpu:t4:1"), Nodes("h100", count=2, gres="gpu:h100:1", weight=2)]
    workflow = make_workflow(
        start_small_cluster(nodes=nodes),
        make_single_rule_snakefile("gpus=2, nodes=2", "srun printenv SLURMD_NODENAME > out"),
    )
    workflow.run()
    assert sorted(workflow.read_lines("out")) == ["h100-1", "h100-2"]
