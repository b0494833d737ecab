"""The real I/O loop and its threads, with a Slurm that starts no job. The test acts as the workers."""

import errno
import os
import threading
from queue import SimpleQueue
from unittest.mock import Mock

import pytest
from clusters import wait_until
from simulator.simulation import Simulation, build_queue

from snakemake_executor_plugin_gpuslurm.dispatch.events import Forecast, TaskRequest
from snakemake_executor_plugin_gpuslurm.dispatch.handler import CommandHandler
from snakemake_executor_plugin_gpuslurm.dispatch.journal import replay_journal
from snakemake_executor_plugin_gpuslurm.dispatch.loop import DispatchLoop
from snakemake_executor_plugin_gpuslurm.dispatch.recovery import RunRecovery
from snakemake_executor_plugin_gpuslurm.dispatch.sbatch import BatchSettings
from snakemake_executor_plugin_gpuslurm.protocol.messages import Claim, TaskSpec
from snakemake_executor_plugin_gpuslurm.protocol.spool import Spool

ONE_TYPE, ANY_TYPE = build_queue(gpu_model="a100"), build_queue()


class Harness:
    def __init__(self, directory):
        simulation = Simulation()
        self.slurm, self.spool, self.outcomes = simulation.slurm, Spool(directory / "run"), SimpleQueue()
        self.listener = Mock(report_outcome=lambda attempt_id, *_: self.outcomes.put(attempt_id))
        recovery = RunRecovery(self.spool, [], self.slurm, print)
        settings = BatchSettings(simulation.site, "worker", "/", {}, False)
        self.loop = DispatchLoop(
            CommandHandler(self.spool, self.slurm, recovery, settings, self.listener), 30, None
        )
        self.loop.add_tasks([], Forecast([ONE_TYPE, ANY_TYPE]))

    def add_task(self, attempt_id, queue=ONE_TYPE):
        spec = TaskSpec([], [], [], [], [], "", "log", "/", 90)
        self.loop.add_tasks([(TaskRequest(attempt_id, queue.name, "rule", 90), spec, False)], Forecast())

    def claim_task(self, task_id, state):
        slurm_id = str(task_id + 1)
        wait_until(lambda: slurm_id in self.slurm.jobs)
        assert self.spool.claim_task(
            ONE_TYPE.name, Claim(task_id, f"run-{task_id}_0", 0, 1, slurm_id, "node", state)
        )


@pytest.fixture
def harness(tmp_path):
    yield (harness := Harness(tmp_path))
    harness.loop.stop()


def test_one_estale_is_retried_and_cancels_nothing(harness, monkeypatch):
    errors = [OSError(errno.ESTALE, "Stale file handle")]

    def fail_once(source, target):
        if errors:
            raise errors.pop()
        os.replace(source, target)

    harness.add_task(0)
    harness.claim_task(0, "running")
    monkeypatch.setattr(os, "rename", fail_once)
    harness.add_task(1)
    harness.claim_task(1, "0")
    assert harness.outcomes.get(timeout=30) == 1
    assert not harness.slurm.list_calls("scancel")


@pytest.mark.parametrize("origin", ["listener", "state machine", "registration"])
def test_an_internal_error_stops_submission_and_cancels_nothing(harness, origin):
    harness.add_task(0)
    harness.claim_task(0, "running")
    if origin == "listener":
        harness.listener.report_placement.side_effect = ZeroDivisionError
        harness.add_task(1)
    elif origin == "state machine":
        harness.add_task(1, build_queue(mem_mb=1))  # The forecast has not announced this queue.
    else:
        harness.loop.add_tasks([None], Forecast())
    wait_until(lambda: harness.listener.report_fatal_error.called)
    harness.add_task(2)
    harness.loop.stop()
    assert len(harness.slurm.list_calls("sbatch")) <= 2
    assert not harness.slurm.list_calls("scancel")
    assert (len(harness.spool.list_claims()), harness.spool.lease.is_held()) == (1, False)
    if origin == "state machine":
        with pytest.raises(KeyError, match="mem_mb=1"):
            list(replay_journal(harness.spool.journal_path.read_text().splitlines()))


def test_a_slow_scontrol_in_the_diagnosis_of_a_failure_delays_no_other_task(harness):
    is_diagnosing, may_return = threading.Event(), threading.Event()

    def report_outcome(attempt_id, outcome, *_):
        if not outcome.succeeded:
            is_diagnosing.set()
            may_return.wait(60)
        harness.outcomes.put(attempt_id)

    harness.listener.report_outcome = report_outcome
    harness.add_task(0)
    harness.claim_task(0, "1")
    harness.slurm.stop_job(harness.slurm.jobs["1"], "FAILED")
    assert is_diagnosing.wait(30)
    harness.add_task(1)
    harness.claim_task(1, "0")
    assert harness.outcomes.get(timeout=30) == 1
    may_return.set()
    assert harness.outcomes.get(timeout=30) == 0


@pytest.mark.parametrize("call", ["read_nodes", "submit_job"])
def test_a_slurm_call_that_hangs_delays_no_result(harness, call):
    harness.add_task(0)
    harness.claim_task(0, "running")
    is_hanging, may_return, real_call = threading.Event(), threading.Event(), getattr(harness.slurm, call)
    setattr(harness.slurm, call, lambda *args: (is_hanging.set(), may_return.wait(60), real_call(*args))[-1])
    harness.add_task(1, ANY_TYPE)
    assert is_hanging.wait(30)
    [claim] = harness.spool.list_claims()
    harness.spool.update_claim(claim, claim._replace(state="0"))
    assert harness.outcomes.get(timeout=30) == 0
    may_return.set()
