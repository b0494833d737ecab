"""A simulated worker process. It claims tasks with the real TaskClaimer, in a real spool."""

import math
from contextlib import suppress

from snakemake_executor_plugin_gpuslurm.protocol.messages import EXCLUSIVE_SUFFIX, SIGNALLED, TaskResult
from snakemake_executor_plugin_gpuslurm.protocol.spool import Spool, read_task_spec
from snakemake_executor_plugin_gpuslurm.worker.claimer import TaskClaimer

POLL_SECONDS = 0.25


class SimulatedTask:
    def __init__(self, worker, claim):
        self.job, self.spool, self.claim = worker.job, worker.spool, claim
        self.spec = read_task_spec(self.spool.get_claim_path(claim))
        self.end_time = self.exit_status = None

    @property
    def has_claim(self):
        """False once a controller has renamed the claim."""
        return self.spool.get_claim_path(self.claim).exists()


class SimulatedWorker:
    def __init__(self, simulation, job, env):
        self.job, self.spool, self.tasks = job, Spool(job.script.parent.parent), []
        self.is_terminated = self.has_exited = False
        self._simulation, self._step_count = simulation, 0
        self._steps = self._serve(env)
        self._resume(0)

    def terminate(self, is_by_controller):
        if not (self.has_exited or self.is_terminated):
            self.is_terminated = True
            for task in self.tasks if is_by_controller else ():
                self._simulation.oracle.check_cancellation(task)
            self._resume(self._step_count)

    def kill(self, exit_status=137):
        if not self.has_exited:
            self.has_exited = True
            for task in self.tasks:
                self._simulation.oracle.end_task(task, succeeded=False)
            self._simulation.slurm.finish_job(self.job, exit_status)

    def _resume(self, step_count):
        if step_count == self._step_count and not self.has_exited:
            self._step_count += 1
            try:
                self._simulation.clock.call_later(next(self._steps), self._resume, self._step_count)
            except StopIteration as stop:
                self.kill(stop.value)

    def _serve(self, env):
        """Yield the seconds to sleep, and return the exit status."""
        simulation, spool, clock = self._simulation, self.spool, self._simulation.clock
        end_time = clock.now + 60 * float(self.job.options.get("--time", math.inf))
        yield simulation.rng.uniform(0, simulation.startup_seconds)
        try:
            batch = spool.read_batch(self.job.script.stem.removeprefix("gpuslurm-"))
        except FileNotFoundError:
            return 1
        claimer, slot_count = TaskClaimer(spool, batch, env, simulation.slurm), batch.slot_count
        if simulation.has_exclusive_gpus and slot_count > batch.gpu_set_count:
            slot_count = batch.gpu_set_count
            spool.record_exit(claimer.allocation_id + EXCLUSIVE_SUFFIX)
        for claim in [] if self.is_terminated else claimer.claim_first_tasks(slot_count):
            self._start_task(claim)
        is_accepting, change_time = batch.is_shared and bool(self.tasks), clock.now
        while self.tasks or (is_accepting and clock.now - change_time < batch.idle_timeout):
            may_claim = is_accepting and len(self.tasks) < slot_count
            poll_seconds = POLL_SECONDS if may_claim else 5 if batch.slot_count > 1 else math.inf
            yield max(min([poll_seconds, *(task.end_time - clock.now for task in self.tasks)]), 0)
            if self.is_terminated:
                for task in self.tasks:
                    task.claim = claimer.record_state(task.claim, SIGNALLED) or task.claim
                simulation.notify_spool_change()
                yield simulation.rng.uniform(0, 3) * bool(self.tasks)
                return 143 * bool(self.tasks)
            for task in list(self.tasks):
                if batch.slot_count > 1 and not task.exit_status and claimer.is_stale(task.claim):
                    task.end_time, task.exit_status = clock.now + simulation.rng.uniform(0, 30), 143
                if task.end_time <= clock.now + 1e-9:
                    is_recorded, change_time = self._end_task(claimer, task), clock.now
                    if batch.slot_count == 1 and (task.exit_status or not is_recorded):
                        return task.exit_status
            with suppress(FileNotFoundError):
                was_accepting, is_accepting = is_accepting, False
                if was_accepting and not spool.is_worker_stopped(claimer.allocation_id):
                    while len(self.tasks) < slot_count and (
                        claim := claimer.claim_next_task(lambda runtime: clock.now + 60 * runtime <= end_time)
                    ):
                        self._start_task(claim)
                    is_accepting = True
        if not self.is_terminated:
            spool.record_exit(claimer.allocation_id)
            simulation.notify_spool_change()
        return 0

    def _start_task(self, claim):
        self.tasks.append(task := SimulatedTask(self, claim))
        seconds, task.exit_status = self._simulation.oracle.start_task(task)
        task.end_time = self._simulation.clock.now + seconds
        self._simulation.notify_spool_change()

    def _end_task(self, claimer, task):
        self.tasks.remove(task)
        self._simulation.oracle.end_task(task, succeeded=not task.exit_status)
        result = TaskResult(0, task.end_time, [] if task.exit_status else task.spec.outputs, None, None)
        self._simulation.notify_spool_change()
        return claimer.record_end(task.claim, task.exit_status, result, is_terminated=False)
