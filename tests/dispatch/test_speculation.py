"""A second allocation, on a GPU type that has become free, for a task that waits."""

import pytest


@pytest.fixture
def waiting(simulation):
    """One task waits for an A100, and an H100 is free from the next query on."""
    simulation.slurm.used_gpus.update(a100=2, h100=2)
    simulation.add_jobs(1, seconds=300)
    simulation.start_run()
    simulation.clock.advance(20)
    simulation.slurm.used_gpus["h100"] = 0
    return simulation


def release_first_gpu_type(simulation):
    simulation.slurm.used_gpus["a100"] = 0
    simulation.slurm.schedule_cycle()


def test_the_task_runs_on_the_free_gpu_type_and_its_first_allocation_is_cancelled(waiting):
    [outcome] = waiting.finish_run().outcomes
    assert (outcome.claim.node, waiting.slurm.list_calls("scancel")) == ("h100", [["1"]])


@pytest.mark.parametrize("reply", ["accepted", "lost reply", "dropped", "late", "rejected"])
@pytest.mark.parametrize("is_start_visible", [True, False])
def test_a_speculative_submission_that_races_with_the_start_cancels_no_running_job(
    waiting, reply, is_start_visible
):
    waiting.latencies["sbatch"] = (10, 10)
    waiting.slurm.rejection = lambda _: reply == "rejected" and "Site policy"
    waiting.slurm.reply_faults.extend({reply} - {"accepted", "rejected"})
    waiting.wait_until(lambda: waiting.controller.state.submission)
    waiting.nfs.stale_end_time = 0 if is_start_visible else waiting.clock.now + 60
    release_first_gpu_type(waiting)
    [outcome] = waiting.finish_run().outcomes
    assert (outcome.succeeded, outcome.slurm_id, waiting.oracle.start_order) == (True, "1", [0])
    assert not any("1" in slurm_ids for slurm_ids in waiting.slurm.list_calls("scancel"))


@pytest.mark.parametrize("cancelled_id", ["1", "2"])
def test_cancelling_either_allocation_stops_the_task(waiting, cancelled_id):
    waiting.slurm.queue_seconds = 5
    waiting.wait_until(lambda: len(waiting.slurm.pending) == 2)
    waiting.slurm.stop_job(waiting.slurm.jobs[cancelled_id], "CANCELLED")
    release_first_gpu_type(waiting)
    waiting.finish_run()
    assert (waiting.list_outcomes(), waiting.oracle.start_order) == (["CANCELLED"], [])


def test_at_most_four_speculative_allocations_are_pending(simulation):
    simulation.slurm.gpu_counts["h100"], simulation.slurm.queue_seconds = 0, 0
    simulation.slurm.used_gpus["a100"] = 2
    simulation.add_jobs(7)
    simulation.start_run()
    simulation.clock.advance(20)
    simulation.slurm.gpu_counts["h100"], simulation.slurm.queue_seconds = 50, 3600
    simulation.clock.advance(600)
    assert len(simulation.slurm.pending) == 7 + 4


def test_a_speculative_allocation_that_slurm_accepts_late_is_not_cancelled_while_it_can_claim(waiting):
    waiting.slurm.reply_faults.append("late")
    waiting.slurm.queue_seconds = 100
    [outcome] = waiting.finish_run().outcomes
    assert (outcome.slurm_id, waiting.slurm.list_calls("scancel")) == ("2", [["1"]])
