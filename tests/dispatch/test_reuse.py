"""Shared allocations: which idle workers are kept, and what becomes of surplus allocations."""

import pytest

from snakemake_executor_plugin_gpuslurm.dispatch.commands import StopWorker


def count_allocations_used(simulation):
    return len({outcome.slurm_id for outcome in simulation.controller.outcomes})


@pytest.mark.parametrize(("reuse", "expected"), [(True, 1), (False, 10)])
def test_a_chain_runs_in_one_allocation_only_if_reuse_is_declared(simulation, reuse, expected):
    simulation.add_jobs(10, is_chain=True, reuse_allocation=reuse)
    simulation.finish_run()
    assert count_allocations_used(simulation) == len(simulation.slurm.list_calls("sbatch")) == expected


def test_a_pending_allocation_is_reassigned_when_another_worker_takes_its_task(simulation):
    simulation.slurm.gpu_counts["a100"], simulation.max_jobs = 1, 5
    simulation.add_jobs(30, seconds=1, gpu_model="a100", reuse_allocation=True)
    simulation.finish_run()
    assert len(simulation.slurm.list_calls("sbatch")) < 10
    assert (simulation.list_outcomes(), simulation.slurm.pending) == (["ok"] * 30, {})


def start_with_later_task(simulation, gpus):
    """Return once a worker is idle, while the next task of its queue waits for a long one."""
    simulation.is_journaled = True
    simulation.add_jobs(1, gpus=gpus, reuse_allocation=True)
    simulation.add_jobs(1, seconds=1000, gpu_model="h100")
    simulation.add_jobs(1, gpus=gpus, reuse_allocation=True)
    _, long_job, last_job = simulation.jobs.values()
    last_job.input = long_job.output
    simulation.start_run()
    simulation.wait_until(lambda: simulation.controller.outcomes)


@pytest.mark.parametrize(("gpus", "lookahead", "expected"), [(1, 2, 3), (1, 0, 0), (0, 2, 10), (0, 0, 10)])
def test_a_worker_idles_for_a_lookahead_task_and_one_without_gpus_for_any(
    simulation, gpus, lookahead, expected
):
    simulation.max_lookahead = lookahead
    start_with_later_task(simulation, gpus)
    start_time, job = simulation.clock.now, simulation.slurm.jobs[simulation.controller.outcomes[0].slurm_id]
    simulation.wait_until(lambda: job.state == "COMPLETED")
    assert simulation.clock.now - start_time == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize("cause", ["pending job", "submit limit"])
def test_an_idle_worker_is_stopped_early_if_it_may_be_delaying_another_task(simulation, cause):
    if cause == "pending job":
        simulation.slurm.used_gpus["h100"] = 2
    else:
        simulation.slurm.rejection = lambda options: "--gres" in options and "QOSGrpSubmitJobsLimit"
    start_with_later_task(simulation, gpus=0)
    simulation.clock.advance(2.1)
    assert any(isinstance(command, StopWorker) for command in simulation.controller.commands)


@pytest.mark.parametrize(
    ("reuse", "expected_seconds"), [(False, 5 * (30 + 20 + 20)), (True, 30 + 100 + 5 * 20)]
)
def test_a_chain_gains_from_reuse_although_a_longer_allocation_waits_longer(
    simulation, reuse, expected_seconds
):
    simulation.slurm.queue_seconds, simulation.slurm.wait_per_minute = 30, 2
    simulation.add_jobs(5, seconds=20, is_chain=True, runtime=10, gpu_model="a100", reuse_allocation=reuse)
    simulation.finish_run()
    assert simulation.clock.now == pytest.approx(expected_seconds, rel=0.05)
