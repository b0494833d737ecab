"""Recovery of a killed controller's jobs by the next run."""

import json
import os
import signal

import pytest
from clusters import wait_until
from workflows import make_fan_out_snakefile, make_single_rule_snakefile

WRITE_IN_TWO_PARTS = "echo part > {output}; WAIT; echo complete >> {output}"


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGHUP])
def test_a_rerun_adopts_running_and_queued_jobs(start_small_cluster, make_workflow, signal_number):
    workflow = make_workflow(
        start_small_cluster(), make_fan_out_snakefile(8, shell=WRITE_IN_TWO_PARTS)
    ).start()
    workflow.wait_until_started(2)
    workflow.kill_controller(signal_number)
    workflow.start("--rerun-incomplete").wait_until(lambda: workflow.output.count("adopted") == 8)
    workflow.release_jobs()
    workflow.wait()
    assert (len(workflow.read_lines("starts")), len(workflow.list_calls("sbatch"))) == (8, 1)
    assert {workflow.read_text(f"out/{i}") for i in range(8)} == {"part\ncomplete"}
    # Newer Slurm makes its log directory again if the padding element starts as the run ends.
    assert {path.name for spool in workflow.list_spools() for path in spool.iterdir()} <= {"slurm"}
    assert not workflow.query_jobs("PENDING")


@pytest.mark.parametrize("change", ["code", "params", "input"])
def test_a_stale_job_has_ended_before_its_replacement_starts(cluster, make_workflow, change):
    # The job ignores SIGTERM, and a concurrent writer would fail to acquire the lock.
    shell = "trap '' TERM; exec 9>lock; flock -n 9; WAIT; cat {input} > {output} # one"
    snakefile = make_single_rule_snakefile(shell=shell, extra='input: "in"\n            params: rate=1')
    workflow = make_workflow(cluster("platform-r"), snakefile)
    (workflow.directory / "in").write_text("old")
    workflow.start().wait_until_started()
    [old_job_id] = workflow.query_jobs()
    workflow.kill_controller()
    edit = {"code": ("# one", "# two"), "params": ("rate=1", "rate=2"), "input": ("", "")}[change]
    workflow.write_snakefile(snakefile.replace(*edit))
    if change == "input":
        (workflow.directory / "in").write_text("new")
    workflow.start("--rerun-incomplete").wait_until_started(2)
    assert old_job_id not in workflow.query_jobs()
    workflow.release_jobs()
    assert "out of date" in workflow.wait()
    assert not workflow.list_spools()


@pytest.mark.parametrize("backend", ["file", "db"])
def test_a_job_that_was_killed_between_runs_is_run_again_without_a_retry(cluster, make_workflow, backend):
    options = ["--persistence-backend", backend]
    workflow = make_workflow(
        cluster("platform-r"), make_single_rule_snakefile(shell=WRITE_IN_TWO_PARTS)
    ).start(*options)
    workflow.wait_until_started()
    workflow.kill_controller(unlock_arguments=options)
    workflow.cluster.check_output("scancel", "--signal=KILL", "--full", *workflow.query_jobs())
    wait_until(lambda: not workflow.query_jobs())
    workflow.release_jobs()
    assert "Error" not in workflow.run("--rerun-incomplete", *options)
    assert workflow.read_text("out") == "part\ncomplete"


def test_a_file_that_a_program_writes_after_sigterm_is_incomplete(cluster, make_workflow):
    shell = "bash -c 'trap \\\"sleep 1; echo part > out; exit 1\\\" TERM; WAIT; echo complete > out'; true"
    workflow = make_workflow(cluster("platform-r"), make_single_rule_snakefile(shell=shell)).start()
    workflow.wait_until_started()
    workflow.kill_controller()
    workflow.cluster.check_output("scancel", *workflow.query_jobs())
    wait_until(lambda: not workflow.query_jobs())
    workflow.release_jobs()
    workflow.run("--rerun-incomplete")
    assert workflow.read_text("out") == "complete"


def test_ignore_incomplete_does_not_consume_a_file_that_is_being_written(cluster, make_workflow):
    copy_rule = """
        rule copy:
            input: "out"
            output: "copy"
            shell: "cp out copy"
    """
    workflow = make_workflow(
        cluster("platform-r"), copy_rule + make_single_rule_snakefile(shell=WRITE_IN_TWO_PARTS)
    ).start()
    workflow.wait_until_started()
    workflow.kill_controller()
    assert "has not finished writing" in workflow.run("--ignore-incomplete", status=1)
    assert len(workflow.query_jobs()) == 1


def test_other_runs_in_the_same_directory_are_untouched(cluster, make_workflow):
    workflow = make_workflow(cluster("platform-r"), make_fan_out_snakefile(3)).start("out/0")
    workflow.wait_until_started()
    workflow.kill_controller()
    (workflow.directory / "out/keep").touch()  # Snakemake removes empty directories as it exits.
    workflow.start("out/1").wait_until_started(2)
    live_process = workflow.process
    overlapping = workflow.start("out/1", "--nolock", "--rerun-incomplete").wait(1)
    assert "Another Snakemake, which is still running" in overlapping
    workflow.start("out/2").wait_until_started(3)
    workflow.interrupt()
    workflow.wait(1)
    assert len(workflow.query_jobs("RUNNING")) == 2
    workflow.release_jobs()
    assert live_process.wait(60) == 0
    wait_until(lambda: workflow.read_lines("out/0") == ["done"])


def start_and_kill_controller(workflow, *arguments):
    workflow.start(*arguments).wait_until_started()
    workflow.kill_controller()


@pytest.mark.parametrize(
    "force", [["--forcerun", "work"], ["--forcerun", "out"], ["--forceall"], ["--force"]]
)
def test_a_forced_job_is_not_adopted(cluster, make_workflow, force):
    workflow = make_workflow(
        cluster("platform-r"),
        make_single_rule_snakefile(shell="value=$(cat setting); WAIT; echo $value > {output}"),
    )
    (workflow.directory / "setting").write_text("old")
    start_and_kill_controller(workflow)
    (workflow.directory / "setting").write_text("new")
    workflow.start("out", "--rerun-incomplete", *force).wait_until_started(2)
    workflow.release_jobs()
    workflow.wait()
    assert workflow.read_text("out") == "new"


@pytest.mark.parametrize(("value", "start_count"), [("old", 1), ("new", 2)])
def test_a_run_block_is_adopted_only_with_the_same_config(cluster, make_workflow, value, start_count):
    snakefile = """
        rule work:
            output: "out"
            params: names={"a", "b", "c", "d", "e"}
            run:
                shell("WAIT")
                Path(output[0]).write_text(config["value"])
    """
    workflow = make_workflow(cluster("platform-r"), snakefile)
    start_and_kill_controller(workflow, "--config", "value=old")
    workflow.start("--rerun-incomplete", "--config", f"value={value}")
    workflow.wait_until(lambda: "adopted" in workflow.output or len(workflow.read_lines("starts")) == 2)
    workflow.release_jobs()
    workflow.wait()
    assert (workflow.read_text("out"), len(workflow.read_lines("starts"))) == (value, start_count)


def test_forced_jobs_that_were_pending_or_unsubmitted_survive_a_crash(cluster, make_workflow):
    workflow = make_workflow(cluster("platform-r"), make_fan_out_snakefile(3, shell="cat setting > {output}"))
    (workflow.directory / "setting").write_text("old")
    workflow.run()
    (workflow.directory / "setting").write_text("new")
    workflow.start(
        "--forcerun", "work", "-j", 1, "--set-resources", "work:slurm_extra='--hold'"
    ).wait_for_message("goes to")
    workflow.kill_controller()
    workflow.run("--rerun-incomplete")
    assert [workflow.read_text(f"out/{i}") for i in range(3)] == ["new"] * 3
    assert not workflow.query_jobs("PENDING")
    assert not workflow.list_spools()


@pytest.mark.parametrize("backend", ["file", "db"])
def test_a_job_that_finished_between_runs_records_its_original_parameters(cluster, make_workflow, backend):
    options = ["--persistence-backend", backend]
    workflow = make_workflow(
        cluster("platform-r"),
        make_single_rule_snakefile(
            shell="WAIT; echo {params.rate} > out", extra="params: rate=config['rate']"
        ),
    )
    workflow.start(*options, "--config", "rate=1").wait_until_started()
    workflow.kill_controller(unlock_arguments=[*options, "--config", "rate=1"])
    workflow.release_jobs()
    wait_until(lambda: not workflow.query_jobs())
    workflow.run(*options, "--rerun-incomplete", "--config", "rate=1")
    assert (workflow.read_text("out"), len(workflow.read_lines("starts"))) == ("1", 1)
    workflow.run(*options, "--config", "rate=2")
    assert workflow.read_text("out") == "2"


@pytest.mark.parametrize(
    "target", ['"out"', 'lambda _: checkpoints.first.get() and "out"'], ids=["plain", "checkpoint"]
)
def test_a_job_that_slurm_killed_between_runs_is_incomplete_although_it_exited_with_0(
    cluster, make_workflow, target
):
    leading_rules = f"""
        rule all:
            input: {target}
        checkpoint first:
            output: touch("first")
    """
    workflow = make_workflow(
        cluster("platform-r"),
        leading_rules + make_single_rule_snakefile(shell=f"trap 'exit 0' TERM; set +e; {WRITE_IN_TWO_PARTS}"),
    )
    start_and_kill_controller(workflow)
    workflow.cluster.check_output("scancel", *workflow.query_jobs())
    wait_until(lambda: not workflow.query_jobs())
    workflow.release_jobs()
    workflow.run("--rerun-incomplete")
    assert workflow.read_text("out") == "part\ncomplete"


def set_remote_lease_host(workflow, heartbeat_age=0):
    """Rewrite the lease as if another login node had renewed it heartbeat_age seconds ago."""
    [lease] = workflow.directory.glob(".snakemake/gpuslurm/runs/*/lease")
    modified = lease.stat().st_mtime - heartbeat_age
    lease.write_text(json.dumps(json.loads(lease.read_text()) | {"host": "login2"}))
    os.utime(lease, (modified, modified))


def test_a_live_run_on_another_host_is_not_taken_over(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"), make_fan_out_snakefile(2, shell="touch {output}; WAIT")
    ).start("out/0")
    workflow.wait_until_started()
    live_process = workflow.process
    set_remote_lease_host(workflow)
    output = workflow.run("out/0", "--nolock", "--rerun-incomplete", status=1)
    assert "A run on login2 has these jobs" in output
    assert "Another Snakemake, which is still running" in output
    workflow.release_jobs()
    assert live_process.wait(60) == 0
    assert len(workflow.read_lines("starts")) == 1


def test_a_run_that_lost_its_lease_stops_and_leaves_its_job_to_the_next(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"), make_single_rule_snakefile(shell=WRITE_IN_TWO_PARTS)
    ).start()
    workflow.wait_until_started()
    suspended_process = workflow.process
    suspended_process.send_signal(signal.SIGSTOP)
    set_remote_lease_host(workflow, heartbeat_age=600)
    workflow.start("--nolock", "--rerun-incomplete").wait_for_message("adopted")
    adopting_process = workflow.process
    suspended_process.send_signal(signal.SIGCONT)
    assert suspended_process.wait(60) == 1
    assert "Another Snakemake" in workflow.run("--nolock", "--rerun-incomplete", status=1)
    workflow.release_jobs()
    assert adopting_process.wait(60) == 0
    assert (workflow.read_text("out"), len(workflow.read_lines("starts"))) == ("part\ncomplete", 1)


def test_an_internal_error_leaves_the_running_job_for_the_next_run(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"), make_single_rule_snakefile(shell=WRITE_IN_TWO_PARTS)
    ).start()
    workflow.wait_until_started()
    [spool] = workflow.list_spools()
    (malformed_claim := spool / "status" / "not@a@claim").touch()
    assert workflow.process.wait(60) == 1
    assert "Its Slurm jobs go on" in workflow.output
    assert len(workflow.query_jobs("RUNNING")) == 1
    module = "snakemake_executor_plugin_gpuslurm.dispatch.journal"
    assert "BatchAccepted" in workflow.cluster.check_output("python", "-m", module, spool / "journal.jsonl")
    malformed_claim.unlink()
    workflow.start("--rerun-incomplete").wait_for_message("adopted")
    workflow.release_jobs()
    workflow.wait()
    assert (workflow.read_text("out"), len(workflow.read_lines("starts"))) == ("part\ncomplete", 1)


def test_a_worker_of_another_version_starts_no_job(cluster, make_workflow):
    workflow = make_workflow(
        cluster("platform-r"), make_single_rule_snakefile('gpus=1, slurm_extra="--hold"')
    )
    workflow.start().wait_for_message("goes to Slurm job")
    (workflow.list_spools()[0] / "version").write_text("0")
    workflow.cluster.check_output("scontrol", "release", *workflow.query_jobs())
    assert "written by another version of gpuslurm" in workflow.wait(1)
    assert not workflow.read_lines("starts")
