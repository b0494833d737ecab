"""Limits on submitted jobs, and other temporary rejections."""

import re

import pytest
from workflows import make_fan_out_snakefile, make_single_rule_snakefile

from snakemake_executor_plugin_gpuslurm.sandbox.layout import Nodes


def start_limited_cluster(start_small_cluster, limit):
    return start_small_cluster(accounting=True, sacctmgr=[f"modify user $USER set MaxSubmitJobs={limit}"])


def test_no_array_is_used_under_a_small_limit(start_small_cluster, make_workflow):
    workflow = make_workflow(
        start_limited_cluster(start_small_cluster, 12), make_fan_out_snakefile(20)
    ).start()
    workflow.wait_for_message("limit on submitted jobs")
    assert len(workflow.query_jobs()) == 12
    assert not any("_" in job for job in workflow.query_jobs())


def test_a_user_limit_that_no_queued_job_explains_fails_and_names_the_account(
    start_small_cluster, make_workflow
):
    cluster = start_limited_cluster(start_small_cluster, 5)
    workflow = make_workflow(
        cluster, make_fan_out_snakefile(20, "gpus=1, mem_mb=lambda wildcards: 100 + int(wildcards.i)")
    )
    set_zero_limit = "sacctmgr -i modify user $(whoami) set MaxSubmitJobs=0 >/dev/null; sleep 1"
    workflow.install_shim("sbatch", f"if mkdir ../once 2>/dev/null; then {set_zero_limit}; fi")
    output = workflow.start("--gpuslurm-account=lab").wait(1, timeout=60)
    assert "AssocMaxSubmitJobLimit" in output
    assert "The account (lab) is probably missing or out of compute time" in output
    assert len(workflow.list_calls("sbatch")) < 15


@pytest.mark.parametrize("site", ["discovered", "lab.yaml"])
def test_a_limit_of_zero_is_reported_before_any_submission(start_small_cluster, make_workflow, site):
    workflow = make_workflow(start_limited_cluster(start_small_cluster, 0), make_single_rule_snakefile())
    (workflow.directory / "lab.yaml").write_text(
        "cards: {a100: {}}\nroutes: {gpu: {partition: main, cards: all}}"
    )
    output = workflow.run("--gpuslurm-site", site, "--gpuslurm-account=lab", status=1)
    assert "allows the account lab no jobs in main: its limit MaxSubmit is 0" in output
    assert not workflow.list_calls("sbatch")


def test_a_permanent_rejection_that_says_try_again_fails(cluster, make_workflow):
    workflow = make_workflow(cluster("platform-r"), make_single_rule_snakefile())
    workflow.install_shim("sbatch", "echo 'Name your project and try again' >&2; exit 1")
    assert "Slurm refused the job: Name your project and try again" in workflow.run(status=1)


def test_a_draining_partition_is_skipped_or_else_waited_for(start_small_cluster, make_workflow, tmp_path):
    names = ("first", "second")
    cluster = start_small_cluster(
        nodes=[Nodes(name, gres="gpu:a100:1", partitions=[name]) for name in names],
        partitions=dict.fromkeys(names, ""),
    )
    routes = ", ".join(f"{name}: {{partition: {name}, cards: all}}" for name in names)
    (site := tmp_path / "site.yaml").write_text(f"cards: {{a100: {{}}}}\nroutes: {{{routes}}}")
    workflow = make_workflow(
        cluster, make_single_rule_snakefile(shell="echo $SLURM_JOB_PARTITION > {output}")
    )
    workflow.install_shim("sbatch", "scontrol update PartitionName=first State=DRAIN")
    workflow.run("--gpuslurm-site", site)
    assert workflow.read_text("out") == "second"
    cluster.check_output("scontrol", "update", "PartitionName=second", "State=INACTIVE")
    workflow.start("--gpuslurm-site", site, "--forceall").wait_for_message("is inactive or draining")
    cluster.check_output("scontrol", "update", "PartitionName=second", "State=UP")
    assert not re.search("refused|Error", workflow.wait())
