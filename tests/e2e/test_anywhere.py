"""Tests that must pass on any cluster that has a GPU."""

import pytest
from workflows import make_fan_out_snakefile, make_single_rule_snakefile

pytestmark = pytest.mark.anywhere


def test_gpu_jobs_get_a_device_and_cpu_jobs_none(any_cluster, make_workflow):
    workflow = make_workflow(
        any_cluster,
        """
        rule on_gpu:
            input: "cpu"
            output: "gpu"
            threads: 2
            resources: gpus=1, runtime=5
            shell: "RECORD; echo threads={threads} >> {output}"
        rule on_cpu:
            output: "cpu"
            resources: runtime=5
            shell: "RECORD"
        """,
    )
    output = workflow.run()
    gpu, cpu = workflow.read_variables("gpu"), workflow.read_variables("cpu")
    assert len(gpu["CUDA_VISIBLE_DEVICES"].split(",")) == 1
    assert (gpu["APPTAINER_NV"], gpu["JobName"], gpu["threads"]) == ("1", "on_gpu", "2")
    assert int(gpu["NumCPUs"]) >= 2
    assert "APPTAINER_NV" not in cpu
    assert not cpu.get("CUDA_VISIBLE_DEVICES", "").isdigit()
    assert output.count("goes to Slurm job") == 2
    assert not workflow.list_spools()


def test_each_job_of_a_fan_out_runs_once(any_cluster, make_workflow):
    workflow = make_workflow(
        any_cluster,
        make_fan_out_snakefile(12, shell="echo {wildcards.i} >> starts; echo {wildcards.i} > {output}"),
    )
    workflow.run()
    assert sorted(map(int, workflow.read_lines("starts"))) == list(range(12))
    assert [workflow.read_text(f"out/{i}") for i in range(12)] == list(map(str, range(12)))


def test_a_failure_shows_job_state_node_log_and_last_lines(any_cluster, make_workflow):
    workflow = make_workflow(
        any_cluster, make_single_rule_snakefile(shell="echo $SLURMD_NODENAME > node; expr 4000 + 242; exit 3")
    )
    output = workflow.run(status=1)
    [log] = workflow.directory.glob(".snakemake/gpuslurm/logs/work/*.log")
    assert f"FAILED on node {workflow.read_text('node')}" in output
    assert f"Log: {log}" in output
    assert "    4242\n" in output


def test_an_externally_cancelled_job_fails(any_cluster, make_workflow):
    workflow = make_workflow(
        any_cluster, make_single_rule_snakefile(shell="echo $SLURM_JOB_ID > id; WAIT")
    ).start()
    workflow.wait_until_started()
    any_cluster.check_output("scancel", workflow.read_text("id"))
    assert "it was cancelled" in workflow.wait(1)


def test_ctrl_c_cancels_a_running_job(any_cluster, make_workflow):
    workflow = make_workflow(
        any_cluster, make_single_rule_snakefile(shell="echo $SLURM_JOB_ID > id; echo part > {output}; WAIT")
    ).start()
    workflow.wait_until_started()
    workflow.interrupt()
    workflow.wait(1)
    assert workflow.read_text("id") not in workflow.query_jobs()
    assert not (workflow.directory / "out").exists()
