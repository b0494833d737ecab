"""The worker's side of the spool protocol: which tasks it may claim, and how it records their ends."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice

from ..errors import UserError
from ..protocol.messages import RUNNING, SIGNALLED, STALE, Batch, Claim, TaskResult
from ..protocol.spool import Spool
from ..slurm.backend import SlurmBackend
from ..slurm.client import SlurmError
from ..slurm.states import is_held


class TaskClaimer:
    def __init__(self, spool: Spool, batch: Batch, env: Mapping[str, str], slurm: SlurmBackend) -> None:
        """env holds the variables that Slurm sets in the allocation."""
        self._spool, self._batch, self._slurm = spool, batch, slurm
        self._index, array_id = int(env.get("SLURM_ARRAY_TASK_ID", 0)), env.get("SLURM_ARRAY_JOB_ID")
        # Another element gets the array's own id only if the user has cancelled the padding element.
        self._is_padding = env["SLURM_JOB_ID"] == array_id or self._index == len(batch.task_ids)
        self._runtimes: dict[int, int | None] = {}
        self.allocation_id = batch.get_allocation_id(self._index)
        self._template = Claim(
            task_id=0,
            allocation_id=self.allocation_id,
            restart_count=int(env.get("SLURM_RESTART_COUNT", 0)),
            slot_count=batch.slot_count,
            slurm_id=f"{array_id}_{self._index}" if array_id else env["SLURM_JOB_ID"],
            node=env["SLURMD_NODENAME"],
        )

    def claim_first_tasks(self, max_count: int) -> list[Claim]:
        """A worker that gets none must exit, so that cancelling its allocation kills no other task."""
        if self._template.restart_count and (claims := self._resume_tasks()):
            return claims
        if self._is_padding:
            return []
        task_ids, sibling_id = self._spool.read_assignment(self._batch, self._index)
        if sibling_id and self._is_cancelled_or_held(sibling_id):
            return []
        return list(islice(filter(None, map(self._claim_task, task_ids)), max_count))

    def claim_next_task(self, has_time_for: Callable[[int | None], bool]) -> Claim | None:
        """Claim an open task for whose runtime has_time_for holds. Raises FileNotFoundError once closed."""
        task_ids = self._spool.list_open_tasks(self._batch.queue_name)
        fits_any = bool(task_ids) and has_time_for(self._batch.runtime)
        # The newest task's allocation is the last in Slurm's queue, so the least queue time is lost.
        for task_id in reversed(task_ids):
            with suppress(FileNotFoundError):
                if (fits_any or has_time_for(self._read_runtime(task_id))) and (
                    claim := self._claim_task(task_id)
                ):
                    return claim
        return None

    def record_state(self, claim: Claim, state: str) -> Claim | None:
        """Return the renamed claim, or None if a controller has renamed it first."""
        new = claim._replace(state=state)
        return new if new == claim or self._spool.update_claim(claim, new) else None

    def record_end(
        self, claim: Claim, exit_status: int, result: TaskResult | None, is_terminated: bool
    ) -> bool:
        """Return False if the claim was not renamed to exit_status."""
        if is_terminated:
            claim = self.record_state(claim, SIGNALLED) or claim
        if result:
            with suppress(OSError):
                self._spool.append_result(claim, result)
        # After SIGTERM, only Slurm knows whether the task has failed or will run again.
        if exit_status and is_terminated:
            return False
        if not (is_recorded := bool(self.record_state(claim, str(exit_status)))):
            self.confirm_stale_task_end(claim)
        return is_recorded

    def is_stale(self, claim: Claim) -> bool:
        return self._spool.get_claim_path(claim._replace(state=STALE)).exists()

    def confirm_stale_task_end(self, claim: Claim) -> None:
        """A later run waits for this, since cancelling the allocation would kill the other slots' tasks."""
        if claim.slot_count > 1:
            self._spool.remove_status(claim._replace(state=STALE).name)
            self._spool.record_exit(claim.slot_id)

    def _resume_tasks(self) -> list[Claim]:
        claims = []
        # On a node that is down for Slurm alone, the previous worker may still rename a claim.
        while old_claims := [old for old in self._spool.list_claims() if self._is_resumable(old)]:
            for old in old_claims:
                if self._spool.update_claim(old, new := self._template._replace(task_id=old.task_id)):
                    claims.append(new)
        return claims

    def _is_resumable(self, claim: Claim) -> bool:
        is_earlier = (
            claim.allocation_id == self.allocation_id and claim.restart_count < self._template.restart_count
        )
        # With one slot the allocation has the task's exit status, for which Slurm may requeue it.
        return is_earlier and (
            claim.state in (RUNNING, SIGNALLED) or bool(claim.exit_status and claim.slot_count == 1)
        )

    def _read_runtime(self, task_id: int) -> int | None:
        if task_id not in self._runtimes:
            self._runtimes[task_id] = self._spool.read_open_task(self._batch.queue_name, task_id).runtime
        return self._runtimes[task_id]

    def _claim_task(self, task_id: int) -> Claim | None:
        claim = self._template._replace(task_id=task_id)
        return claim if self._spool.claim_task(self._batch.queue_name, claim) else None

    def _is_cancelled_or_held(self, allocation_id: str) -> bool:
        """A task that is queued twice must not start once the user has stopped either Slurm job."""
        with suppress(SlurmError, UserError):
            status = self._slurm.query_jobs(self._spool.read_cluster(allocation_id)).get(allocation_id)
            return status is None or status.state == "CANCELLED" or is_held(status.reason)
        return False
