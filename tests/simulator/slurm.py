"""A simulated Slurm with the interface of SlurmBackend. Contract tests compare it with real Slurm."""

import re
from collections import Counter, deque
from dataclasses import dataclass

from snakemake_executor_plugin_gpuslurm.slurm.client import NoReplyError, SlurmError
from snakemake_executor_plugin_gpuslurm.slurm.jobs import JobStatus
from snakemake_executor_plugin_gpuslurm.slurm.nodes import Hardware, Node

MIN_JOB_AGE_SECONDS = 300
KILL_WAIT_SECONDS = 30
SUBMIT_FAILURE = "sbatch: error: Batch job submission failed: "
TIMEOUT_ERROR = SUBMIT_FAILURE + "Socket timed out on send/recv operation"


@dataclass(eq=False)
class Job:
    slurm_id: str
    allocation_id: str
    script: object
    options: dict
    gpu_type: str
    eligible_time: float
    array: list | None
    """The elements of its array that have yet to start."""
    state: str = "PENDING"
    reason: str = "None"
    restart_count: int = 0
    process: object = None
    next_state: str | None = None
    """The state that follows COMPLETING."""
    has_fault: bool = False
    """Something other than the controller ended it."""


class SimulatedSlurm:
    def __init__(self, clock, rng, gpu_counts, start_process):
        """start_process(job, env) returns an object with terminate() and kill(), which calls finish_job."""
        self.clock, self.rng, self.gpu_counts, self._start_process = (
            clock,
            rng,
            dict(gpu_counts),
            start_process,
        )
        self.all_jobs, self.jobs, self.pending, self.running, self._history = {}, {}, {}, {}, {}
        self._ended, self._last_id, self._is_cycle_scheduled = deque(), 0, False
        self.used_gpus, self.calls = Counter(), []
        self.cycle_seconds, self.queue_seconds = 3, 0
        self.wait_per_minute = 0
        """Seconds of further queue time for each requested minute."""
        self.submit_limit, self.max_array_size = 10_000, 1001
        self.has_accounting, self.outage_end_time = True, 0
        self.rejection = lambda options: None
        self.permanent_reason = lambda job: None
        self.reply_faults = deque()
        """For the next sbatch calls: "lost reply", "dropped" or "late"."""

    def submit_job(self, flags, script, env):
        self._record_call("sbatch", flags)
        fault = self.reply_faults.popleft() if self.reply_faults else None
        if fault == "late":
            self.clock.call_later(self.rng.uniform(1, 60), self._create_jobs, [*flags, "--late"], script)
        elif fault != "dropped":
            if message := self._find_rejection(flags):
                raise SlurmError(message)
            job_id = self._create_jobs(flags, script)
        if fault:
            raise SlurmError(TIMEOUT_ERROR)
        return job_id, None

    def query_jobs(self, cluster):
        self._record_call("squeue")
        while self._ended and self._ended[0][0] < self.clock.now - MIN_JOB_AGE_SECONDS:
            self.jobs.pop(self._ended.popleft()[1].slurm_id, None)
        return {
            job.allocation_id: JobStatus(
                job.slurm_id, job.state, "gpu", job.gpu_type * bool(job.process), job.reason
            )
            for job in self.jobs.values()
        }

    def has_queued_jobs(self, cluster, account):
        self._record_call("squeue")
        return bool(self.pending or self.running)

    def query_past_states(self, slurm_id, cluster):
        return list(self._history.get(slurm_id, [])) if self.has_accounting and not self.is_down else []

    def cancel_jobs(self, slurm_ids, cluster):
        self._record_call("scancel", slurm_ids)
        for job in filter(None, map(self.jobs.get, slurm_ids)):
            self.stop_job(job, "CANCELLED", is_fault=False)

    def read_nodes(self, cluster):
        self._record_call("scontrol")
        return [
            Node(
                name,
                Hardware(("gpu",), 10**6, None, ((name, count),), (), frozenset()),
                "mixed",
                10**6,
                0,
                used,
            )
            for name, count in self.gpu_counts.items()
            for used in [((name, self.used_gpus[name]),)]
        ]

    def kill_clients(self):
        pass

    @property
    def is_down(self):
        return self.clock.now < self.outage_end_time

    def list_calls(self, client):
        return [arguments for name, _, arguments in self.calls if name == client]

    def stop_job(self, job, state, is_fault=True):
        """End job with state, or requeue it if state is PENDING."""
        if job.state == "PENDING" and state != "PENDING":
            del self.pending[job.slurm_id]
            job.has_fault |= is_fault
            if job.array and job in job.array:  # Slurm keeps no record of an element that never started.
                job.array.remove(job)
                del self.jobs[job.slurm_id]
            self._end_job(job, state)
        elif job.state == "RUNNING" or (job.next_state == "PENDING" and state != "PENDING"):
            job.has_fault |= is_fault and state != "PENDING"
            job.state, job.next_state, process = "COMPLETING", state, job.process
            if state == "NODE_FAIL":
                process.kill()
            else:
                self.clock.call_later(self.rng.uniform(0, 0.5), process.terminate, not is_fault)
                self.clock.call_later(KILL_WAIT_SECONDS, process.kill)

    def finish_job(self, job, exit_status):
        del self.running[job.slurm_id]
        self.used_gpus[job.gpu_type] -= 1
        state, job.next_state = job.next_state or ("FAILED" if exit_status else "COMPLETED"), None
        if state == "PENDING":
            self._history.setdefault(job.slurm_id, []).append("REQUEUED")
            job.state, job.reason, job.process = state, "BeginTime", None
            job.restart_count, job.eligible_time = job.restart_count + 1, self.clock.now + 120
            self.pending[job.slurm_id] = job
        else:
            self._end_job(job, state)
        self.schedule_cycle()

    def schedule_cycle(self):
        if self.pending and not self._is_cycle_scheduled:
            self._is_cycle_scheduled = True
            self.clock.call_later(
                self.cycle_seconds - self.clock.now % self.cycle_seconds + 1e-6, self._run_cycle
            )

    def _record_call(self, client, arguments=()):
        self.calls.append((client, self.clock.now, arguments))
        if self.is_down:
            raise NoReplyError(f"{client} gave no answer")

    def _find_rejection(self, flags):
        options, size = _parse_flags(flags)
        if "--array" in options and size > self.max_array_size:
            return SUBMIT_FAILURE + "Invalid job array specification"
        if len(self.pending) + len(self.running) + size > self.submit_limit:
            return (
                f"sbatch: error: AssocMaxSubmitJobLimit\n{SUBMIT_FAILURE}Job violates accounting/QOS policy"
            )
        return self.rejection(options)

    def _create_jobs(self, flags, script):
        options, size = _parse_flags(flags)
        self._last_id += 1
        array = [] if "--array" in options else None
        batch_name = script.stem.removeprefix("gpuslurm-")
        gpu_type = re.fullmatch(r"(?:gpu:(\w+):\d+)?.*", options.get("--gres", ""))[1] or next(
            iter(self.gpu_counts)
        )
        for index in range(size):
            slurm_id = str(self._last_id) if array is None else f"{self._last_id}_{index}"
            eligible_time = (
                self.clock.now + self.queue_seconds + self.wait_per_minute * int(options.get("--time", 0))
            )
            job = Job(slurm_id, f"{batch_name}_{index}", script, options, gpu_type, eligible_time, array)
            job.reason = "JobHeldUser" if "--hold" in options else job.reason
            self.all_jobs[slurm_id] = self.jobs[slurm_id] = self.pending[slurm_id] = job
            if array is not None:
                array.append(job)
        self.schedule_cycle()
        return str(self._last_id)

    def _end_job(self, job, state):
        job.state, job.reason = state, "None"
        self._history.setdefault(job.slurm_id, []).append(state)
        self._ended.append((self.clock.now, job))

    def _run_cycle(self):
        self._is_cycle_scheduled = False
        next_times = []
        for job in list(self.pending.values()):
            if job.reason == "JobHeldUser":
                continue
            if reason := self.permanent_reason(job):
                job.reason = reason
            elif (time := max(job.eligible_time, self.outage_end_time)) > self.clock.now:
                job.reason = "BeginTime" if job.restart_count else "Priority"
                next_times.append(time)
            elif self.used_gpus[job.gpu_type] >= self.gpu_counts[job.gpu_type]:
                job.reason = "Resources"
            else:
                self._start_job(job)
        if next_times:
            self.clock.call_at(min(next_times), self.schedule_cycle)

    def _start_job(self, job):
        self.running[job.slurm_id] = self.pending.pop(job.slurm_id)
        self.used_gpus[job.gpu_type] += 1
        job.state, job.reason = "RUNNING", "None"
        job_id, _, index = job.slurm_id.partition("_")
        env = {
            "SLURM_JOB_ID": job_id,
            "SLURMD_NODENAME": job.gpu_type,
            "SLURM_RESTART_COUNT": job.restart_count,
        }
        if job.array is not None:
            is_last = job.array == [job]
            if job in job.array:
                job.array.remove(job)
            self._last_id += not is_last
            env |= {"SLURM_ARRAY_JOB_ID": job_id, "SLURM_ARRAY_TASK_ID": index}
            env["SLURM_JOB_ID"] = job_id if is_last else str(self._last_id)
        job.process = self._start_process(job, env)


def _parse_flags(flags):
    """Return the options by name, and the number of jobs that they ask for."""
    options = {name: value for name, _, value in (flag.partition("=") for flag in flags)}
    return options, int(options.get("--array", "0-0").partition("-")[2]) + 1
