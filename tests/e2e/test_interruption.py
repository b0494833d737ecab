"""Ctrl-C, and jobs that never start."""

import psutil
import pytest
from workflows import make_fan_out_snakefile, make_single_rule_snakefile

from snakemake_executor_plugin_gpuslurm.slurm.accounting import TIMEOUT_SECONDS


def test_ctrl_c_cancels_only_the_runs_jobs(start_small_cluster, make_workflow):
    cluster = start_small_cluster()
    other_job_id = cluster.check_output("sbatch", "--parsable", "--output=/dev/null", "--wrap=sleep 100")
    workflow = make_workflow(cluster, make_fan_out_snakefile(30)).start()
    workflow.wait_until_started(2)
    workflow.interrupt()
    workflow.wait(1)
    assert workflow.query_jobs() == [other_job_id]
    assert not workflow.list_spools()


def test_ctrl_c_interrupts_a_hung_sacctmgr_at_startup(start_small_cluster, make_workflow):
    workflow = make_workflow(start_small_cluster(accounting=True), make_single_rule_snakefile())
    workflow.install_shim("sacctmgr", "echo $$ >> hung; exec sleep 500")
    workflow.start().wait_until(lambda: len(workflow.read_lines("hung")) == 2)
    workflow.interrupt()
    assert workflow.process.wait(TIMEOUT_SECONDS / 2) != 0
    assert not any(psutil.pid_exists(int(pid)) for pid in workflow.read_lines("hung"))


@pytest.mark.parametrize("sbatch", ['sleep 2; exec $real "$@"', '$real "$@" >/dev/null; sleep 500'])
def test_ctrl_c_twice_during_a_submission(cluster, make_workflow, sbatch):
    workflow = make_workflow(cluster("platform-r"), make_fan_out_snakefile(3, 'gpus=1, slurm_extra="--hold"'))
    workflow.install_shim("sbatch", sbatch)
    workflow.start().wait_until(lambda: workflow.list_calls("sbatch"))
    workflow.interrupt()
    workflow.wait_for_message("Terminating processes")
    workflow.interrupt()
    workflow.wait(1)
    assert len(workflow.query_jobs("CANCELLED")) >= 1
    assert not workflow.query_jobs()


def test_a_job_that_never_started_keeps_its_previous_output(cluster, make_workflow):
    workflow = make_workflow(cluster("platform-r"), make_single_rule_snakefile(shell="echo old > {output}"))
    workflow.run()
    workflow.write_snakefile(make_single_rule_snakefile(shell="echo new > {output}"))
    unplaceable_arguments = ["--set-resources", "work:gpus=99", "--keep-going"]
    assert "Lower gpus" in workflow.run(*unplaceable_arguments, status=1)
    assert "Slurm refused" in workflow.run("--gpuslurm-reservation", "absent", status=1)
    assert "Could not load" in workflow.run(env={"MODULEPATH": "/absent"}, status=1)
    workflow.start("--set-resources", "work:slurm_extra='--hold'").wait_for_message("goes to")
    workflow.interrupt()
    workflow.wait(1)
    assert workflow.read_text("out") == "old"
    workflow.run()
    assert workflow.read_text("out") == "new"
