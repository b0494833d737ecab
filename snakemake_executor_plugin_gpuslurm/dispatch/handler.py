"""Carries out commands with blocking calls, and turns each result or expected error into an event."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Protocol

from ..discovery.capacity import get_capacity
from ..errors import UserError
from ..model.request import Options
from ..placement.place import Placement
from ..protocol.filesystem import TRANSIENT_ERRNOS, find_missing_files
from ..protocol.messages import Assignment, Claim, TaskSpec
from ..protocol.spool import Spool
from ..slurm import errors
from ..slurm.backend import SlurmBackend
from ..slurm.client import SlurmError
from ..slurm.jobs import JobStatus
from ..slurm.nodes import Node
from . import commands, events
from .commands import Command, Outcome, TaskRef
from .events import Event, Forecast, TaskRequest
from .recovery import RunRecovery
from .sbatch import BatchSettings, write_batch


class Listener(Protocol):
    def report_warning(self, message: str) -> None: ...
    def report_fatal_error(self, error: Exception) -> None: ...
    def report_placement(
        self, attempt_id: int, slurm_id: str, placement: Placement | None, options: Options
    ) -> None: ...
    def report_start(self, attempt_id: int, claim: Claim) -> None: ...
    def report_outcome(self, attempt_id: int, outcome: Outcome, log: Path, slurm_output: Path) -> None: ...


class CommandHandler:
    """Each channel calls it from a thread of its own."""

    def __init__(
        self,
        spool: Spool,
        slurm: SlurmBackend,
        recovery: RunRecovery,
        settings: BatchSettings,
        listener: Listener,
    ) -> None:
        self.spool, self.slurm, self.recovery, self.listener = spool, slurm, recovery, listener
        self._specs: dict[int, TaskSpec] = {}
        self._settings = settings
        self._spool_lock, self._scan_lock = threading.Lock(), threading.Lock()
        self._is_published: dict[int, bool] = {}
        self._listings: dict[str, set[str]] = {spool.run: set()}
        self._job_statuses: dict[str | None, dict[str, JobStatus]] = {}
        self._get_nodes = cache(self._read_nodes)

    def register_tasks(self, tasks: list[tuple[TaskRequest, TaskSpec, bool]], forecast: Forecast) -> Event:
        """Return the event that adds tasks. Each is a request, its spec, and whether the user forced it."""
        self.spool.lease.renew()
        self._specs.update((request.attempt_id, spec) for request, spec, _ in tasks)
        requests = [self.recovery.resolve_request(*task) for task in tasks]
        return events.TasksAdded(requests, forecast, self.recovery.pop_stale_allocations())

    def run_command(self, command: Command) -> Iterator[Event]:
        self.spool.lease.renew()
        match command:
            case commands.PublishTasks(tasks) | commands.AssignTasks(tasks):
                try:
                    self._publish_once(tasks)
                    if isinstance(command, commands.AssignTasks):
                        assignment = Assignment([task.key.task_id for task in tasks], command.sibling_id)
                        self.spool.write_assignment(command.allocation_id, assignment)
                except OSError as error:
                    yield events.WriteFailed([task.key for task in tasks], self._describe_write_error(error))
            case commands.WithdrawTask(task, claim):
                result = claim and self._get_spool(task.key.run).read_result(claim)
                yield events.WithdrawalFinished(task.key, claim, self._withdraw_task(task, claim), result)
            case commands.ReadResult(key, claim):
                result = self._get_spool(key.run).read_result(claim)
                yield events.ResultRead(key, result, not (result and find_missing_files(result.outputs)))
            case commands.RemoveClaim(run, claim):
                self._get_spool(run).remove_status(claim.name)
            case commands.StopWorker(allocation_id):
                self.spool.stop_worker(allocation_id)
            case commands.WatchSpool(run):
                with self._scan_lock:
                    self._listings[run] = set()
            case commands.CloseSpool(adopted_keys):
                with suppress(OSError):
                    self.spool.close()
                yield from self.scan_spools()
                yield events.SpoolClosed(self.recovery.retire_adopted_tasks(adopted_keys))
            case commands.SubmitBatch():
                yield self._submit_batch(command)
            case commands.QueryJobs():
                yield self._query_jobs(command)
            case commands.QueryPastStates(allocation_id, cluster, claim):
                states = self.slurm.query_past_states(claim.slurm_id, cluster)
                yield events.PastStatesQueried(allocation_id, claim.node, states)
            case commands.ReadCapacities():
                yield self._read_capacities(command)
            case commands.CancelJobs():
                yield self._cancel_jobs(command)
            case commands.KillClients():
                self.slurm.kill_clients()
            case commands.ReportWarning(message):
                self.listener.report_warning(message)
            case commands.ReportFatalError(message):
                self.listener.report_fatal_error(UserError(message))
            case commands.ReportPlacement(attempt_id, slurm_id, placement, options):
                self.listener.report_placement(attempt_id, slurm_id, placement, options)
            case commands.ReportStart(attempt_id, claim):
                self.listener.report_start(attempt_id, claim)
            case commands.ReportOutcome(task, outcome):
                spec = self._specs.pop(task.attempt_id)
                spec = spec if task.key.run == self.spool.run else self.recovery.get_spec(task.key)
                slurm_output = (
                    self._get_spool(task.key.run).slurm_output_directory / f"{outcome.slurm_id}.out"
                )
                self.listener.report_outcome(task.attempt_id, outcome, Path(spec.log), slurm_output)
            case commands.FinishRun(remaining_ids):
                self._finish_run(remaining_ids)

    def scan_spools(self) -> list[Event]:
        self.spool.lease.renew()
        with self._scan_lock:
            return [event for run in self._listings if (event := self._scan_spool(self._get_spool(run)))]

    def _scan_spool(self, spool: Spool) -> Event | None:
        try:
            names = set(spool.list_status())
        except FileNotFoundError as error:
            return events.ScanFailed(spool.describe_error(error), True) if spool is self.spool else None
        except OSError as error:
            return events.ScanFailed(f"Could not read {spool.root}: {error.strerror}. We keep trying.", False)
        new_names, self._listings[spool.run] = sorted(names - self._listings[spool.run]), names
        exited_ids = [name for name in new_names if "@" not in name]
        for allocation_id in exited_ids:
            spool.remove_status(allocation_id)
        claims = [Claim.parse(name) for name in new_names if "@" in name]
        return events.SpoolScanned(spool.run, claims, exited_ids) if new_names else None

    def _get_spool(self, run: str) -> Spool:
        return self.spool if run == self.spool.run else self.recovery.get_spool(run)

    def _publish_once(self, tasks: list[TaskRef]) -> None:
        """A second file would let a task run twice. None is written after a withdrawal either."""
        with self._spool_lock:
            for (_, task_id), attempt_id, queue_name in tasks:
                if task_id not in self._is_published:
                    self.spool.publish_task(queue_name, task_id, self._specs[attempt_id])
                    self._is_published[task_id] = True

    def _withdraw_task(self, task: TaskRef, claim: Claim | None) -> bool:
        with self._spool_lock:
            if task.key.run == self.spool.run and not self._is_published.setdefault(task.key.task_id, False):
                return True
        return self._get_spool(task.key.run).withdraw_task(task.queue_name, task.key.task_id, claim)

    def _describe_write_error(self, error: OSError) -> str:
        if error.errno in TRANSIENT_ERRNOS:
            raise error  # It outlasted the retries, and the file may exist.
        return self.spool.describe_error(error)

    def _submit_batch(self, command: commands.SubmitBatch) -> Event:
        try:
            for tasks in command.tasks:
                self._publish_once(tasks)
            flags, script = write_batch(self.spool, command, self._settings)
        except OSError as error:
            return events.BatchWriteFailed(self._describe_write_error(error))
        try:
            return events.BatchAccepted(*self.slurm.submit_job(flags, script, self._settings.env))
        except SlurmError as error:
            return events.BatchRejected(
                str(error), errors.is_outage(error), self._is_queue_empty(command, error)
            )

    def _is_queue_empty(self, command: commands.SubmitBatch, error: SlurmError) -> bool:
        """Return whether error is a per-user limit, and the user has no job whose end could free a slot."""
        queue = command.placement.queue
        if len(command.tasks) == 1 and not command.has_queued_jobs and errors.is_user_limit(str(error)):
            with suppress(SlurmError):  # A QOS counts the user's jobs on all accounts.
                return not self.slurm.has_queued_jobs(
                    queue.cluster, queue.account if "Assoc" in str(error) else None
                )
        return False

    def _query_jobs(self, command: commands.QueryJobs) -> Event:
        try:
            current = self.slurm.query_jobs(command.cluster)
        except SlurmError as error:
            return events.QueryFailed(str(error))
        previous, self._job_statuses[command.cluster] = self._job_statuses.get(command.cluster, {}), current
        changes = {
            key: current.get(key) for key in previous | current if current.get(key) != previous.get(key)
        }
        return events.JobsQueried(command.cluster, command.start_time, changes)

    def _read_nodes(self, cluster: str | None) -> list[Node]:
        with suppress(SlurmError):
            return self.slurm.read_nodes(cluster)
        return []

    def _read_capacities(self, command: commands.ReadCapacities) -> Event:
        if command.refresh:
            self._get_nodes.cache_clear()
        site = self._settings.site
        capacities = {
            queue.name: [get_capacity(p, site, self._get_nodes(p.queue.cluster)) for p in queue.placements]
            for queue in command.queues
        }
        return events.CapacitiesRead(capacities, command.refresh)

    def _cancel_jobs(self, command: commands.CancelJobs) -> Event:
        try:
            self.slurm.cancel_jobs(list(command.slurm_ids.values()), command.cluster)
        except SlurmError as error:
            return events.CancelFinished(list(command.slurm_ids), str(error))
        return events.CancelFinished(list(command.slurm_ids), None)

    def _finish_run(self, remaining_ids: list[str]) -> None:
        if remaining_ids:
            self.listener.report_warning(
                f"Slurm has not confirmed the end of {len(remaining_ids)} of our jobs: "
                f"{' '.join(remaining_ids[:20])}. Cancel them with scancel, or leave them to the next run."
            )
            self.spool.lease.release()
        else:
            self.spool.remove()
            self.recovery.remove_finished_runs()
