"""Arrays, priorities, limits and rejections, on the simulated cluster."""

import pytest
from simulator.slurm import SUBMIT_FAILURE


def list_array_sizes(simulation):
    """Return the number of tasks in each sbatch call."""
    calls = [dict(flag.split("=", 1) for flag in flags) for flags in simulation.slurm.list_calls("sbatch")]
    return [int(options.get("--array", "0-1").removeprefix("0-")) for options in calls]


@pytest.mark.parametrize(("count", "expected"), [(7, [1] * 7), (8, [8]), (1150, [1000, 100, 50])])
def test_arrays_hold_between_8_and_1000_tasks(simulation, count, expected):
    simulation.is_validated, simulation.slurm.gpu_counts["a100"] = False, 25
    simulation.add_jobs(count, gpu_model="a100")
    simulation.finish_run()
    sizes = list_array_sizes(simulation)
    assert (sizes[0], sum(sizes), len(sizes) <= len(expected)) == (expected[0], count, True)
    assert simulation.list_outcomes() == ["ok"] * count
    assert not simulation.slurm.pending


def test_tasks_of_different_sizes_follow_in_priority_order_under_a_submit_limit(simulation):
    simulation.slurm.submit_limit = 1
    for index in range(10):
        simulation.add_jobs(1, seconds=1, priority=index * 7 % 10, mem_mb=100 + index)
    [warning] = simulation.finish_run().warnings
    assert warning.startswith("You are at Slurm's limit on submitted jobs")
    assert simulation.oracle.start_order == [7, 4, 1, 8, 5, 2, 9, 6, 3, 0]
    assert len(list_array_sizes(simulation)) <= 40


def test_a_limit_in_one_partition_delays_no_task_of_another(simulation):
    simulation.add_jobs(1, priority=1)
    simulation.add_jobs(1, gpus=0)
    simulation.slurm.rejection = lambda options: "--gres" in options and "QOSGrpSubmitJobsLimit"
    simulation.start_run()
    simulation.wait_until(lambda: simulation.oracle.start_order == [1], timeout=5)


@pytest.mark.parametrize(
    ("error", "explanation"),
    [
        ("Reached jobs per hour limit", "the site's limit"),
        ("Too many simultaneous jobs in queue", "the site's limit"),
        ("MaxSubmitJobsPerAccount", "counts other users' jobs too"),
        (SUBMIT_FAILURE + "System submissions disabled", "disabled submissions"),
        (SUBMIT_FAILURE + "Required partition not available (inactive or drain)", "inactive or draining"),
    ],
)
def test_a_temporary_rejection_is_explained_once_and_retried_with_backoff(simulation, error, explanation):
    simulation.add_jobs(3, gpu_model="a100")
    simulation.slurm.rejection = lambda _: simulation.clock.now < 3600 and error
    [warning] = simulation.finish_run().warnings
    assert explanation in warning
    assert simulation.list_outcomes() == ["ok"] * 3
    assert len(list_array_sizes(simulation)) <= 3 * 60


def test_a_user_limit_that_no_queued_job_explains_fails_every_task(simulation):
    simulation.slurm.submit_limit = 0
    for index in range(20):
        simulation.add_jobs(1, mem_mb=100 + index)
    simulation.finish_run(timeout=60)
    assert ["AssocMaxSubmitJobLimit" in error for error in simulation.list_outcomes()] == [True] * 20
    assert len(list_array_sizes(simulation)) < 15


@pytest.mark.parametrize(
    ("option", "value"), [("--array", "0-8"), ("--time", "1200"), ("--gres", "gpu:a100:1")]
)
def test_a_rejected_array_padding_or_gpu_type_is_left_out(simulation, option, value):
    simulation.slurm.gpu_counts["a100"] = 8
    simulation.add_jobs(8, reuse_allocation=True)
    simulation.slurm.rejection = lambda options: options.get(option) == value and "Site policy"
    simulation.finish_run()
    assert f"{option}={value}" in simulation.slurm.list_calls("sbatch")[0]
    assert simulation.list_outcomes() == ["ok"] * 8


@pytest.mark.parametrize(("fault", "call_count"), [("lost reply", 1), ("dropped", 2), ("late", 2)])
def test_a_submission_that_timed_out_runs_exactly_once(simulation, fault, call_count):
    simulation.add_jobs(8, seconds=100, gpu_model="a100")
    simulation.slurm.reply_faults.append(fault)
    simulation.finish_run()
    assert sorted(simulation.oracle.start_order) == list(range(8))
    assert (len(list_array_sizes(simulation)), simulation.slurm.pending) == (call_count, {})


def test_tasks_that_can_start_are_submitted_before_those_that_must_wait(simulation):
    simulation.slurm.gpu_counts = {"a100": 1, "h100": 1}
    simulation.add_jobs(18)
    simulation.start_run()
    simulation.clock.advance(2)
    assert list_array_sizes(simulation) == [1, 1, 8, 8]


def test_a_scontrol_that_hangs_delays_submission_by_ten_seconds_once(simulation):
    simulation.latencies["scontrol"] = (1000, 1000)
    simulation.add_jobs(5, seconds=0.1, is_chain=True)
    simulation.finish_run(timeout=10 + 5 * 3 + 3)
    assert simulation.list_outcomes() == ["ok"] * 5


def test_a_full_disk_fails_the_new_task_and_not_the_running_one(simulation):
    simulation.add_jobs(1, seconds=100)
    simulation.add_jobs(2, is_chain=True)
    simulation.start_run()
    simulation.clock.advance(5)
    simulation.nfs.full_end_time = 1000
    simulation.finish_run()
    first, error, last = simulation.list_outcomes()
    assert (first, "Free some space or quota" in error, last) == ("ok", True, "ok")
