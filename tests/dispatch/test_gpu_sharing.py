"""Allocations with several slots, and the limit on GPUs."""

import pytest

SHARED = {"gpu_model": "a100", "jobs_per_gpu": 4, "runtime": 10}


def list_options(simulation, name):
    return [job.options.get(name) for job in simulation.slurm.all_jobs.values()]


def test_a_fan_out_keeps_every_slot_busy(simulation):
    simulation.add_jobs(96, seconds=30, **SHARED)
    simulation.finish_run()
    assert simulation.list_outcomes() == ["ok"] * 96
    assert simulation.clock.now == pytest.approx(96 * 30 / 8, abs=10)
    assert len({outcome.slurm_id for outcome in simulation.controller.outcomes}) == 2


@pytest.mark.parametrize(("count", "expected"), [(1, ["1"]), (3, ["3"]), (6, ["4", "2"])])
def test_an_allocation_requests_only_the_slots_that_can_be_filled(simulation, count, expected):
    simulation.add_jobs(count, **SHARED)
    simulation.finish_run()
    assert list_options(simulation, "--cpus-per-task") == expected


@pytest.mark.parametrize("queue_seconds", [0, 300])
def test_tasks_that_become_ready_one_by_one_join_a_pending_or_running_allocation(simulation, queue_seconds):
    simulation.max_lookahead = 3
    simulation.add_jobs(4, seconds=5, is_chain=True, gpus=0, reuse_allocation=True)
    simulation.add_jobs(4, seconds=120, **SHARED)
    jobs = list(simulation.jobs.values())
    for producer, consumer in zip(jobs, jobs[4:], strict=False):
        consumer.input = producer.output
    simulation.start_run()
    simulation.wait_until(lambda: simulation.oracle.running_tasks)
    simulation.slurm.queue_seconds = queue_seconds
    simulation.finish_run()
    assert list_options(simulation, "--gres") == [None, "gpu:a100:1"]


@pytest.mark.parametrize(
    ("count", "resources", "expected"),
    [
        (4, {}, ("10", None)),
        (5, {}, ("20", "10")),
        (12, {}, ("30", "10")),
        (100, {}, ("60", "10")),
        (100, {"runtime": 90}, ("180", "90")),
        (5, {"allocation_runtime": "4h"}, ("240", "10")),
    ],
)
def test_the_time_limit_covers_the_work_of_each_slot(simulation, count, resources, expected):
    simulation.add_jobs(count, **SHARED | resources)
    simulation.finish_run()
    assert (list_options(simulation, "--time")[0], list_options(simulation, "--time-min")[0]) == expected


def test_no_task_starts_without_its_whole_runtime(simulation):
    simulation.add_jobs(60, seconds=590, **SHARED)
    simulation.slurm.gpu_counts["a100"] = 1
    simulation.finish_run()
    # An hour holds six of them in each of four slots.
    slurm_ids = [outcome.slurm_id for outcome in simulation.controller.outcomes]
    assert sorted(map(slurm_ids.count, set(slurm_ids))) == [12, 24, 24]


@pytest.mark.parametrize("resources", [{}, {"reuse_allocation": True}, {"jobs_per_gpu": 4}])
def test_the_run_never_holds_more_than_max_gpus(simulation, resources):
    simulation.max_gpus, simulation.slurm.gpu_counts = 3, {"a100": 50, "h100": 50}
    simulation.add_jobs(30, **resources)
    simulation.add_jobs(5, gpus=2, priority=1)
    simulation.add_jobs(10, gpus=0)
    simulation.start_run()
    simulation.clock.advance(5)
    assert sum(not task.job.options.get("--gres") for task in simulation.oracle.running_tasks.values()) == 10
    [warning] = simulation.finish_run().warnings
    assert "--gpuslurm-max-gpus 3" in warning
    assert (simulation.list_outcomes(), simulation.oracle.peak_gpu_count) == (["ok"] * 45, 3)


def test_fewer_tasks_share_an_allocation_that_slurm_rejects(simulation):
    simulation.slurm.rejection = lambda options: int(options["--cpus-per-task"]) > 2 and "Too many cores"
    simulation.add_jobs(8, **SHARED)
    assert (
        "At most 2 jobs share an allocation, since Slurm said: Too many cores"
        in simulation.finish_run().warnings[-1]
    )
    assert (simulation.list_outcomes(), set(list_options(simulation, "--cpus-per-task"))) == (
        ["ok"] * 8,
        {"2"},
    )


def test_the_time_limit_is_halved_until_slurm_accepts_it(simulation):
    simulation.slurm.rejection = lambda options: (
        int(options["--time"]) > 30 and "QOSMaxWallDurationPerJobLimit"
    )
    simulation.add_jobs(100, **SHARED)
    [warning] = simulation.finish_run().warnings[:1]
    assert "shorter time limit" in warning
    assert (list_options(simulation, "--time")[0], list_options(simulation, "--cpus-per-task")[0]) == (
        "22",
        "4",
    )


def test_a_rejected_gpu_type_leaves_the_next_its_slots_and_its_time_limit(simulation):
    simulation.slurm.rejection = lambda options: "a100" in options["--gres"] and "Not for your account"
    simulation.add_jobs(8, jobs_per_gpu=4, runtime=10)
    assert not simulation.finish_run().warnings
    assert (list_options(simulation, "--time")[0], list_options(simulation, "--cpus-per-task")[0]) == (
        "20",
        "4",
    )


def test_tasks_spread_over_the_gpus_once_one_proves_exclusive(simulation):
    simulation.has_exclusive_gpus, simulation.slurm.gpu_counts["a100"] = True, 4
    simulation.add_jobs(4, seconds=500, **SHARED)
    simulation.finish_run(timeout=520)
    assert simulation.list_outcomes() == ["ok"] * 4
