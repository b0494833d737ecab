"""A cluster, a shared file system, a workflow and its runs, on one virtual clock."""

import random
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from placement.helpers import make_site, place_resources

from snakemake_executor_plugin_gpuslurm.dispatch.events import QueueSpec

from .clock import Clock
from .controller import SimulatedController
from .filesystem import SimulatedNfs
from .oracle import Oracle
from .slurm import SimulatedSlurm
from .worker import SimulatedWorker

SITE = """
gpu_type: required
cards: {a100: {memory: 40GB}, h100: {memory: 80GB}}
routes: {gpu: {partition: gpu, cards: all}, cpu: {partition: cpu}}
"""


@dataclass(eq=False, slots=True)
class WorkflowJob:
    output: str
    input: str | None
    queue: QueueSpec
    seconds: float
    priority: float
    fingerprint: str = "0"
    is_done: bool = False


@cache
def build_queue(**resources):
    name = "-".join(f"{key}={value}" for key, value in resources.items())
    return QueueSpec(
        name, place_resources(SITE, **{"gpus": 1, "runtime": 600} | resources).placements, f"{name} family"
    )


class Simulation(ExitStack):
    """Tests set the attributes of this object, of slurm and of nfs to choose the conditions."""

    def __init__(self, seed=0, gpu_counts=None):
        super().__init__()
        self.clock, self.rng, self.site = Clock(), random.Random(seed), make_site(SITE)
        self.slurm = SimulatedSlurm(
            self.clock, self.rng, gpu_counts or {"a100": 2, "h100": 2}, self._start_worker
        )
        self.nfs, self.oracle = SimulatedNfs(self.clock, self.rng), Oracle(self)
        self.jobs, self.controllers = {}, []
        self.latencies = dict.fromkeys(
            ["sbatch", "squeue", "scancel", "scontrol", "sacct", "scan"], (0.01, 0.05)
        )
        self.startup_seconds, self.failure_rate, self.query_interval = 0.5, 0, 30
        self.max_jobs, self.max_lookahead, self.max_gpus = 10**6, 2, None
        self.has_retries = self.has_checkpoint = self.has_exclusive_gpus = self.is_journaled = False
        self.is_validated = True

    def __enter__(self):
        # A file system in memory is about eight times as fast.
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        self.runs_directory = self.directory / "runs"
        self.runs_directory.mkdir()
        self.enter_context(self.nfs.install())
        return self

    @property
    def controller(self):
        return self.controllers[-1]

    def add_jobs(self, count, seconds=10, is_chain=False, priority=0, **resources):
        previous = None
        for _ in range(count):
            output = f"{self.directory}/{len(self.jobs)}"
            self.jobs[output] = WorkflowJob(output, previous, build_queue(**resources), seconds, priority)
            previous = output if is_chain else None

    def list_outcomes(self):
        """Return Slurm's job state, or else "ok" or the error, of each outcome of the latest run."""
        return [
            "ok" if outcome.succeeded else outcome.job_state or outcome.error
            for outcome in self.controller.outcomes
        ]

    def start_run(self, jobs=None):
        jobs = [job for job in jobs or self.jobs.values() if not job.is_done]
        self.controllers.append(SimulatedController(self, f"run{len(self.controllers)}", jobs))
        self.oracle.allow_restarts(job.output for job in jobs)
        return self.controller

    def crash_run(self):
        self.controller.is_alive = False
        self.controller.spool.lease.release()

    def wait_until(self, condition, timeout=86400):
        assert self.clock.advance(timeout, condition), f"invariant 4: still waiting after {timeout} s"

    def finish_run(self, timeout=86400):
        """Start a run if none has been started, and return it once it has ended."""
        controller = self.controller if self.controllers else self.start_run()
        self.wait_until(lambda: not controller.is_alive, timeout)
        return controller

    def draw_latency(self, channel):
        return self.rng.uniform(*self.latencies.get(channel, (0, 0.002)))

    def notify_spool_change(self):
        for controller in self.controllers:
            controller.schedule_scan()

    def _start_worker(self, job, env):
        return SimulatedWorker(self, job, env)
