"""Measures the dispatcher's CPU time and memory on the simulated cluster, for several task counts."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests"))

from simulator.simulation import Simulation

TASK_COUNTS = [1_000, 10_000, 100_000]


def measure_run(task_count, reuse):
    """Return the CPU seconds, the growth of the peak memory in MiB, and the simulated hours."""
    with Simulation(gpu_counts={"a100": 64, "h100": 64}) as simulation:
        simulation.is_validated = False  # Its cost is linear in the state, for each event.
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        start_time = time.process_time()
        for index in range(100):
            simulation.add_jobs(
                task_count // 100, seconds=60 + index, priority=index % 3, reuse_allocation=reuse
            )
        simulation.finish_run(timeout=10**7)
        assert simulation.list_outcomes() == ["ok"] * task_count
        growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        return time.process_time() - start_time, growth / 1024, simulation.clock.now / 3600


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for reuse, task_count in product([False, True], TASK_COUNTS):
            seconds, mebibytes, hours = pool.submit(measure_run, task_count, reuse).result()
            per_task = (
                f"{1000 * seconds / task_count:.2f} ms and {1024 * mebibytes / task_count:.1f} KiB a task"
            )
            print(f"{task_count:>7,} tasks, reuse={reuse!s:5}, {hours:4.1f} h: {per_task}", flush=True)
