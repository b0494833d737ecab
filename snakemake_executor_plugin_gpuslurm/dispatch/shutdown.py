"""Ends a run in an orderly way: closes the spool, and cancels what is left in Slurm."""

import math

from . import events
from .commands import CloseSpool, FinishRun, KillClients, ReportFatalError
from .lifecycle import end_allocation, release_allocation
from .state import AllocationState, DispatchState, TaskState
from .tasks import add_stale_allocations

CLIENT_TIMEOUT_SECONDS = 10
# The first timeout, plus more than Slurm's usual delay between SIGTERM and SIGKILL.
SHUTDOWN_TIMEOUT_SECONDS = 70


def begin_shutdown(state: DispatchState, _: events.Event) -> None:
    if state.shutdown_time is not None:
        return
    state.shutdown_time, state.next_cancel_time = state.now, -math.inf
    state.plan.clear()
    state.emit(CloseSpool([key for key in state.tasks if key.run != state.run]))
    for task in state.tasks.values():
        state.set_task_state(task, TaskState.CANCELLED)
        task.allocations.clear()
    for allocation in list(state.allocations.values()):
        allocation.tasks.clear()
        allocation.blocked_tasks.clear()
        allocation.is_reassignable = False
        # A listing may be stale, so any of this run's workers may have claimed any open task.
        allocation.must_confirm_end |= bool(state.tasks and allocation.queue)
        # Another run's allocation is cancelled only once CloseSpool has tied it to an adopted task.
        if not allocation.must_confirm_end and (allocation.has_started or not allocation.queue):
            if allocation.state not in (AllocationState.SURPLUS, AllocationState.CANCELLING):
                end_allocation(state, allocation, "COMPLETED")
        else:
            release_allocation(state, allocation)


def record_scan_failure(state: DispatchState, event: events.ScanFailed) -> None:
    state.scan_failure_time = state.now
    if not event.is_spool_deleted:
        state.warn_once(event.message)
    elif state.shutdown_time is None:
        # No later run could find these jobs, and it would run their tasks a second time.
        state.emit(ReportFatalError(event.message))
        begin_shutdown(state, event)


def record_closed_spool(state: DispatchState, event: events.SpoolClosed) -> None:
    state.is_spool_closed = True
    add_stale_allocations(state, event.stale_allocations)


def finish_if_done(state: DispatchState, shutdown_time: float) -> None:
    if not state.has_killed_clients and state.is_due(shutdown_time + CLIENT_TIMEOUT_SECONDS):
        state.has_killed_clients = True
        state.emit(KillClients())
    is_done = state.is_spool_closed and not state.allocations
    if is_done or state.is_due(shutdown_time + SHUTDOWN_TIMEOUT_SECONDS):
        state.is_finished = True
        state.emit(FinishRun([a.slurm_id or "(id unknown)" for a in state.allocations.values()]))


def is_interruptible(state: DispatchState) -> bool:
    """Return whether Slurm has received every cancellation, or has had the time to."""
    if state.shutdown_time is None:
        return False
    is_sent = state.is_spool_closed and not state.active_cancel_count
    is_sent = is_sent and len(state.allocations) == state.count_allocations(AllocationState.CANCELLING)
    return is_sent or state.now > state.shutdown_time + 1.5 * CLIENT_TIMEOUT_SECONDS
