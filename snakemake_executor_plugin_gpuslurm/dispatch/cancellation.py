"""Gives back the allocations that hold no task: stops idle workers, and cancels surplus allocations."""

from collections import defaultdict

from . import policy
from .commands import CancelJobs, StopWorker
from .events import CancelFinished
from .lifecycle import end_allocation, leave_array, request_status
from .state import AllocationState, DispatchState

REVIEW_INTERVAL_SECONDS = 0.5
RETRY_DELAY_SECONDS, SHUTDOWN_RETRY_DELAY_SECONDS = 15, 2
# A task that is published later than this before the idle timeout may be missed.
_IDLE_MARGIN_SECONDS = 0.1


def stop_idle_workers(state: DispatchState) -> None:
    for allocation in list(state.allocations_in[AllocationState.IDLE]):
        queue = allocation.queue
        assert queue
        if policy.should_stop_worker(state, queue, state.now - allocation.update_time):
            allocation.is_shared = False
            state.emit(StopWorker(allocation.id))
        elif not state.is_due(allocation.update_time + queue.idle_timeout - _IDLE_MARGIN_SECONDS):
            state.is_due(state.now + REVIEW_INTERVAL_SECONDS)
            continue
        state.set_allocation_state(allocation, AllocationState.EXITING)


def cancel_allocations(state: DispatchState) -> None:
    """Once one surplus allocation is due, cancel all in one call."""
    surplus = state.allocations_in[AllocationState.SURPLUS]
    if not surplus or state.active_cancel_count or not state.is_due(state.next_cancel_time):
        return
    if not any(policy.should_cancel_surplus(state, allocation) for allocation in surplus):
        state.next_cancel_time = state.now + REVIEW_INTERVAL_SECONDS
        state.is_due(state.next_cancel_time)
        return
    slurm_ids: defaultdict[str | None, dict[str, str]] = defaultdict(dict)
    while allocation := next(iter(surplus), None):  # leave_array may add a padding element.
        state.set_allocation_state(allocation, AllocationState.CANCELLING)
        allocation.is_reassignable = False
        slurm_ids[allocation.cluster][allocation.id] = str(allocation.slurm_id)
        leave_array(state, allocation)
    state.active_cancel_count = len(slurm_ids)
    for cluster, ids in slurm_ids.items():
        state.emit(CancelJobs(cluster, ids))


def finish_cancellation(state: DispatchState, event: CancelFinished) -> None:
    state.active_cancel_count -= 1
    if state.shutdown_time is None:
        state.next_cancel_time = state.now + (RETRY_DELAY_SECONDS if event.error else REVIEW_INTERVAL_SECONDS)
    elif event.error:
        state.next_cancel_time = state.now + SHUTDOWN_RETRY_DELAY_SECONDS
    if event.error:
        state.warn_of_outage(event.error)
    for allocation in filter(None, map(state.allocations.get, event.allocation_ids)):
        if allocation.state is not AllocationState.CANCELLING:
            continue
        if event.error:
            state.set_allocation_state(allocation, AllocationState.SURPLUS)
        elif allocation.must_confirm_end:
            request_status(state)
        else:
            end_allocation(state, allocation, "CANCELLED")
