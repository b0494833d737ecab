"""The same calls against real Slurm and the simulated one, to verify that the two behave alike."""

import random
from types import SimpleNamespace

import pytest
from clusters import wait_until
from simulator.clock import Clock
from simulator.slurm import SimulatedSlurm

from snakemake_executor_plugin_gpuslurm.slurm import errors
from snakemake_executor_plugin_gpuslurm.slurm.backend import SlurmBackend
from snakemake_executor_plugin_gpuslurm.slurm.client import SlurmError

SUBMIT_LIMIT, MAX_ARRAY_SIZE = 6, 8


class RealCluster:
    def __init__(self, cluster, directory):
        self.slurm, self._cluster, self._directory = SlurmBackend(), cluster, directory

    def wait_until(self, condition):
        wait_until(condition)

    def finish_job(self, allocation_id, exit_status):
        (self._directory / "exit.tmp").write_text(str(exit_status))
        (self._directory / "exit.tmp").rename(self._directory / f"{allocation_id}.exit")

    def requeue_job(self, slurm_id):
        self._cluster.check_output("scontrol", "requeue", slurm_id)

    def has_array_id(self, allocation_id):
        path = self._directory / f"{allocation_id}.ids"
        return len(set(wait_until(lambda: path.exists() and path.read_text().split()))) == 1


class SimulatedCluster:
    def __init__(self):
        self.slurm, self._started = (
            SimulatedSlurm(Clock(), random.Random(0), {"a100": 2}, self._start_process),
            {},
        )
        self.slurm.submit_limit, self.slurm.max_array_size = SUBMIT_LIMIT, MAX_ARRAY_SIZE

    def wait_until(self, condition):
        assert self.slurm.clock.advance(60, condition)

    def finish_job(self, allocation_id, exit_status):
        job, _ = self._started[allocation_id]
        if job.slurm_id in self.slurm.running:
            self.slurm.finish_job(job, exit_status)

    def requeue_job(self, slurm_id):
        self.slurm.stop_job(self.slurm.jobs[slurm_id], "PENDING")

    def has_array_id(self, allocation_id):
        _, env = self._started[allocation_id]
        return env["SLURM_JOB_ID"] == env["SLURM_ARRAY_JOB_ID"]

    def _start_process(self, job, env):
        def terminate_job(*_):
            self.finish_job(job.allocation_id, 143)

        self._started[job.allocation_id] = job, env
        return SimpleNamespace(terminate=terminate_job, kill=terminate_job)


@pytest.fixture(params=["real", "simulated"])
def backend(request, start_small_cluster, tmp_path, monkeypatch):
    """A cluster with two A100s."""
    if request.param == "simulated":
        return SimulatedCluster()
    limit = f"modify user $USER set MaxSubmitJobs={SUBMIT_LIMIT}"
    cluster = start_small_cluster(accounting=True, sacctmgr=[limit], conf=[f"MaxArraySize={MAX_ARRAY_SIZE}"])
    monkeypatch.setenv("SLURM_CONF", cluster.env["SLURM_CONF"])
    return RealCluster(cluster, tmp_path)


@pytest.fixture
def submit_batch(backend, tmp_path):
    def submit_script(name, *flags):
        (script := tmp_path / f"gpuslurm-{name}.sh").write_text(
            f"#!/bin/bash\nid={name}_${{SLURM_ARRAY_TASK_ID:-0}}\n"
            "echo $SLURM_JOB_ID $SLURM_ARRAY_JOB_ID > $id.ids\n"
            "until [ -e $id.exit ]; do sleep 0.1; done; exit $(cat $id.exit)\n"
        )
        options = ["--gres=gpu:a100:1", "--mem=10", "--output=/dev/null", f"--chdir={tmp_path}", *flags]
        return backend.slurm.submit_job(options, script, {})[0]

    return submit_script


def wait_for_states(backend, **expected):
    """A value is a state, a state and a reason, or None for a job that squeue does not list."""

    def has_expected_states():
        statuses = backend.slurm.query_jobs(None)
        actual = {name: statuses.get(name) for name in expected}
        return all(
            value
            in ((status.state, f"{status.state} {status.reason}") if (status := actual[name]) else (None,))
            for name, value in expected.items()
        )

    backend.wait_until(has_expected_states)


def test_the_states_of_a_job_from_submission_to_accounting(backend, submit_batch):
    slurm = backend.slurm
    assert not slurm.has_queued_jobs(None, None)
    ids = {name: submit_batch(name, *["--hold"] * (name == "d")) for name in "abcd"}
    wait_for_states(backend, a_0="RUNNING", b_0="RUNNING", c_0="PENDING Resources", d_0="PENDING JobHeldUser")
    assert slurm.has_queued_jobs(None, None)
    assert [node.used_gpus for node in slurm.read_nodes(None)] == [(("a100", 2),)]
    backend.finish_job("a_0", 0)
    backend.finish_job("b_0", 1)
    wait_for_states(backend, a_0="COMPLETED", b_0="FAILED", c_0="RUNNING")
    backend.wait_until(lambda: slurm.query_past_states(ids["b"], None) == ["FAILED"])
    backend.requeue_job(ids["c"])
    wait_for_states(backend, c_0="PENDING BeginTime")
    slurm.cancel_jobs(list(ids.values()), None)
    wait_for_states(backend, a_0="COMPLETED", c_0="CANCELLED", d_0="CANCELLED")


def test_the_last_element_to_start_gets_the_array_id_and_a_cancelled_one_leaves_no_record(
    backend, submit_batch
):
    array_id = submit_batch("a", "--array=0-4")
    wait_for_states(backend, a_0="RUNNING", a_1="RUNNING", a_4="PENDING")
    assert backend.slurm.query_jobs(None)["a_4"].slurm_id == f"{array_id}_4"
    backend.slurm.cancel_jobs([f"{array_id}_{index}" for index in (0, 1, 4)], None)
    wait_for_states(backend, a_0="CANCELLED", a_2="RUNNING", a_3="RUNNING", a_4=None)
    assert [backend.has_array_id(f"a_{index}") for index in (2, 3)] == [False, True]


def test_an_array_over_a_limit_is_rejected_entirely(backend, submit_batch):
    with pytest.raises(SlurmError, check=lambda error: errors.is_array_limit(str(error))):
        submit_batch("a", f"--array=0-{MAX_ARRAY_SIZE}")
    with pytest.raises(SlurmError, check=lambda error: errors.is_user_limit(str(error))):
        submit_batch("b", f"--array=0-{SUBMIT_LIMIT}")
    assert not backend.slurm.query_jobs(None)
