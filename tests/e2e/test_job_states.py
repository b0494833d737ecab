"""Jobs that Slurm terminates, requeues or keeps pending."""

import time

import psutil
import pytest
from workflows import make_fan_out_snakefile, make_single_rule_snakefile

from snakemake_executor_plugin_gpuslurm.sandbox.layout import Nodes

TWO_NODES = [Nodes("gpu", count=2, gres="gpu:a100:1")]
RECORD_JOB_AND_WAIT = (
    "echo $SLURM_JOB_ID > id; echo $SLURMD_NODENAME >> nodes; ps -o ppid= $SLURM_TASK_PID > stepd; "
    "WAIT; echo done > {output}"
)


def start_requeued_job(workflow):
    """Skip Slurm's two-minute requeue delay, once the first run's slurmstepd has exited."""
    workflow.wait_for_message("was requeued")
    workflow.wait_until(lambda: not psutil.pid_exists(int(workflow.read_text("stepd"))))
    time.sleep(3)  # Slurm cannot launch a job again in the second in which it terminated it.
    workflow.cluster.check_output("scontrol", "update", f"JobId={workflow.read_text('id')}", "StartTime=now")


def test_a_cancelled_array_element_fails_only_its_job_whether_pending_or_running(
    start_small_cluster, make_workflow
):
    workflow = make_workflow(start_small_cluster(), make_fan_out_snakefile(8)).start("--keep-going")
    workflow.wait_until_started(2)
    workflow.cluster.check_output(
        "scancel", workflow.query_jobs("PENDING")[0], workflow.query_jobs("RUNNING")[0]
    )
    workflow.wait_until(lambda: workflow.output.count("Error in rule work") == 2)
    workflow.release_jobs()
    output = workflow.wait(1)
    assert "it was cancelled" in output
    assert len(list(workflow.directory.glob("out/*"))) == 6
    assert len(workflow.list_calls("sbatch")) == 1


def test_a_failed_node_is_reported_and_excluded(start_small_cluster, make_workflow):
    workflow = make_workflow(
        start_small_cluster(nodes=TWO_NODES),
        make_single_rule_snakefile(shell=RECORD_JOB_AND_WAIT, extra="retries: 1"),
    )
    workflow.install_shim("sbatch", f"while [ -e {workflow.directory}/hold ]; do sleep 0.1; done")
    workflow.start("--gpuslurm-no-requeue").wait_until_started()
    (workflow.directory / "hold").touch()
    node = workflow.read_text("nodes")
    workflow.cluster.check_output("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    workflow.wait_for_message("its node failed")
    workflow.cluster.run("scontrol", "update", f"NodeName={node}", "State=RESUME")
    workflow.release_jobs()
    (workflow.directory / "hold").unlink()
    assert f"NODE_FAIL on node {node}" in workflow.wait()
    assert f"--exclude={node}" in workflow.list_calls("sbatch")[1]
    assert len(set(workflow.read_lines("nodes"))) == 2


def test_a_job_whose_node_fails_is_waited_for_where_slurm_requeues_it(start_small_cluster, make_workflow):
    workflow = make_workflow(
        start_small_cluster(nodes=TWO_NODES, accounting=True),
        make_single_rule_snakefile(shell=RECORD_JOB_AND_WAIT),
    ).start()
    workflow.wait_until_started()
    node = workflow.read_text("nodes")
    workflow.cluster.check_output("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
    start_requeued_job(workflow)
    workflow.wait_until_started(2)
    workflow.release_jobs()
    assert f"Node {node} failed" in workflow.wait()


def test_a_requeued_job_runs_again_without_a_retry(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"), make_single_rule_snakefile(shell=RECORD_JOB_AND_WAIT)
    ).start()
    workflow.wait_until_started()
    workflow.cluster.check_output("scontrol", "requeue", workflow.read_text("id"))
    start_requeued_job(workflow)
    workflow.wait_until_started(2)
    workflow.release_jobs()
    assert "Error" not in workflow.wait()
    assert (workflow.read_text("out"), len(workflow.list_calls("sbatch"))) == ("done", 1)


@pytest.mark.parametrize("mode", ["REQUEUE", "CANCEL"])
def test_a_preempted_job_is_waited_for_only_if_it_will_run_again(start_small_cluster, make_workflow, mode):
    cluster = start_small_cluster(
        nodes=[Nodes("gpu", cpus=1, gres="gpu:a100:1", partitions=["main", "owner"])],
        partitions={"main": "Default=YES PriorityTier=1", "owner": "PriorityTier=2"},
        conf=["PreemptType=preempt/partition_prio", f"PreemptMode={mode}"],
    )
    workflow = make_workflow(
        cluster, make_single_rule_snakefile("gpus=1, slurm_partition='main'", RECORD_JOB_AND_WAIT)
    ).start()
    workflow.wait_until_started()
    cluster.check_output("sbatch", "--partition=owner", "--output=/dev/null", "--wrap=true")
    if mode == "CANCEL":
        assert "it was preempted" in workflow.wait(1)
    else:
        start_requeued_job(workflow)
        workflow.release_jobs()
        assert "Error" not in workflow.wait()


def test_a_job_over_its_time_limit_is_retried_with_a_longer_runtime(start_small_cluster, make_workflow):
    shell = "echo $SLURM_JOB_ID > id; [ -e starts ] && touch released; WAIT; RECORD"
    workflow = make_workflow(
        start_small_cluster(), make_single_rule_snakefile("gpus=1, runtime=7", shell, "retries: 1")
    ).start()
    workflow.wait_until_started()
    workflow.cluster.check_output("scontrol", "update", f"JobId={workflow.read_text('id')}", "EndTime=now+1")
    output = workflow.wait()
    assert "it reached its time limit" in output
    assert workflow.read_variables("out")["TimeLimit"] == "00:14:00"


def test_a_job_killed_for_host_memory_is_retried_with_more_mem_within_the_limits(
    start_small_cluster, make_workflow
):
    gather_options = ["Type=jobacct_gather/linux", "Frequency=task=1", "Params=OverMemoryKill"]
    cluster = start_small_cluster(
        nodes=[Nodes("gpu", memory=500, gres="gpu:a100:1")],
        conf=[f"JobAcctGather{line}" for line in gather_options],
    )
    allocate_600_mb = "python -c 'import time; data = bytes([1]) * 600_000_000; time.sleep(60)'"
    workflow = make_workflow(
        cluster, make_single_rule_snakefile("gpus=1, mem_mb=200, runtime=5", allocate_600_mb, "retries: 2")
    )
    output = workflow.run(status=1)
    assert "it ran out of host memory" in output
    assert "cannot give this rule a larger mem_mb" in output
    requested_flags = [
        [flag for flag in call.split() if flag.startswith(("--mem", "--time"))]
        for call in workflow.list_calls("sbatch")
    ]
    assert requested_flags == [[f"--mem={size}M", "--time=5"] for size in (200, 400, 500)]


def test_a_job_that_can_never_start_fails_with_the_reason(start_small_cluster, make_workflow):
    cluster = start_small_cluster(conf=["EnforcePartLimits=NO"])
    workflow = make_workflow(cluster, make_single_rule_snakefile("gpus=1, runtime=600"))
    workflow.install_shim("sbatch", "scontrol update PartitionName=main MaxTime=60")
    output = workflow.run(status=1)
    assert "it can never start, as its run time is over the limit" in output
    assert "PartitionTimeLimit" in output
    assert not workflow.query_jobs()


def test_each_attempt_is_placed_independently(cluster, make_workflow):
    resources = "gpus=lambda wildcards, attempt: 2 - attempt, runtime=5"
    shell = "echo $SLURM_JOB_PARTITION >> starts; [ {resources.gpus} = 0 ]; touch {output}"
    workflow = make_workflow(
        cluster("platform-r"), make_single_rule_snakefile(resources, shell, "retries: 1")
    )
    workflow.run()
    assert workflow.read_lines("starts") == ["gpu", "cpu"]
