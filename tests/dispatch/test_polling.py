"""What the dispatcher concludes from squeue, from sacct and from the spool, and what it does not."""

import pytest


@pytest.fixture
def running(simulation):
    simulation.add_jobs(1, seconds=7200)
    simulation.start_run()
    simulation.wait_until(lambda: simulation.oracle.running_tasks)
    return simulation


def test_an_outage_of_a_day_fails_nothing_and_costs_a_query_a_minute(running):
    running.slurm.outage_end_time = 86400
    running.jobs[next(iter(running.jobs))].seconds = 86400
    running.slurm.stop_job(running.slurm.jobs["1"], "PENDING")
    warnings = running.finish_run(timeout=3 * 86400).warnings
    assert running.list_outcomes() == ["ok"]
    assert [warning.split(";")[0] for warning in warnings[:2]] == [
        "Slurm is not answering",
        "Slurm answers again.",
    ]
    assert sum(time < 86400 for name, time, _ in running.slurm.calls if name == "squeue") <= 24 * 60 + 15


def test_a_running_job_costs_one_query_in_each_interval(running):
    running.finish_run()
    assert len(running.slurm.list_calls("squeue")) == pytest.approx(7200 / 30, abs=2)


def test_an_unknown_job_state_ends_nothing(running):
    running.slurm.jobs["1"].state = "BRAND_NEW"
    assert running.finish_run().warnings == ["Slurm job 1 (rule) is BRAND_NEW; we wait for it."]
    assert running.list_outcomes() == ["ok"]


@pytest.mark.parametrize(("has_accounting", "expected"), [(True, "TIMEOUT"), (False, "GONE")])
def test_sacct_explains_a_job_that_has_left_squeue(running, has_accounting, expected):
    running.slurm.has_accounting, running.controller.resume_time = has_accounting, 1000
    running.slurm.stop_job(running.slurm.jobs["1"], "TIMEOUT")
    running.finish_run()
    assert running.list_outcomes() == [expected]


def test_a_failed_task_is_reported_after_30_seconds_if_slurm_is_down(simulation):
    simulation.failure_rate = 1
    simulation.add_jobs(1)
    simulation.start_run()
    simulation.wait_until(lambda: simulation.oracle.running_tasks)
    simulation.slurm.outage_end_time = 1000
    simulation.wait_until(lambda: simulation.controller.outcomes, timeout=10 + 31)
    assert simulation.controller.outcomes[0].claim.exit_status == 1


def test_a_long_wait_is_explained_once(simulation):
    simulation.add_jobs(6, seconds=600, gpu_model="a100")
    [warning] = simulation.finish_run().warnings
    assert "the cores, memory or GPUs that it needs are in use (Resources)" in warning


def test_a_job_that_can_never_start_fails_with_the_reason(simulation):
    simulation.slurm.permanent_reason = lambda job: "PartitionTimeLimit"
    simulation.add_jobs(1)
    simulation.finish_run(timeout=120)
    assert "it can never start, as its run time is over the limit" in simulation.list_outcomes()[0]
    assert not simulation.slurm.pending


def test_listings_that_fail_for_an_hour_fail_nothing(running):
    running.nfs.error_end_time = 7200 + 3600
    [warning] = running.finish_run().warnings
    assert "Stale file handle. We keep trying." in warning
    assert running.list_outcomes() == ["ok"]


def test_a_task_whose_file_was_deleted_fails_within_a_bound(running):
    [claim] = running.controller.spool.list_claims()
    running.clock.advance(1)
    running.controller.spool.remove_status(claim.name)
    running.slurm.stop_job(running.slurm.jobs["1"], "NODE_FAIL")
    running.nfs.expected_error = "Its task file has disappeared"
    running.finish_run(timeout=30 + 2 * 90 + 5)
    assert running.nfs.expected_error in running.list_outcomes()[0]


def test_success_is_reported_only_once_the_output_is_visible(simulation):
    simulation.nfs.output_delay = 60
    simulation.add_jobs(1)
    simulation.finish_run()
    assert 70 < simulation.clock.now < 85
    assert simulation.list_outcomes() == ["ok"]
