"""Decides when to run squeue, and applies what it and sacct report."""

import math

from ..protocol.messages import RUNNING
from ..slurm.errors import is_time_limit
from ..slurm.jobs import JobStatus
from ..slurm.states import (
    GONE,
    TERMINAL_STATES,
    explain_pending_reason,
    explain_permanent_reason,
    is_waiting_for_reservation,
)
from . import events
from .commands import QueryJobs, QueryPastStates, ReportWarning
from .lifecycle import (
    confirm_allocation,
    detach_task,
    end_allocation,
    request_status,
    review_task,
    withdraw_task,
)
from .rejections import reduce_padding, reject_allocation
from .state import Allocation, AllocationState, DispatchState, Task, TaskState

MIN_QUERY_DELAY_SECONDS, MAX_BACKOFF_SECONDS, MAX_SHUTDOWN_DELAY_SECONDS = 0.3, 60, 5
# Slurm has by then accepted or discarded any request that it received.
LOST_TIMEOUT_SECONDS = 600
# How long allocations stay short after one has overlapped a reservation.
RESERVATION_TIMEOUT_SECONDS = 3600
_ACTIVE_STATES = ("CONFIGURING", "RUNNING", "COMPLETING")
_ROUTINE_REASONS = ("Resources", "Priority", "None")
_UNLISTED_STATES = AllocationState.UNCONFIRMED, AllocationState.LOST


def query_if_due(state: DispatchState) -> None:
    if state.allocations and not state.active_query_count and state.is_due(_get_next_query_time(state)):
        for cluster in dict.fromkeys(allocation.cluster for allocation in state.allocations.values()):
            state.active_query_count += 1
            state.recent_query_times.append(state.now)
            state.emit(QueryJobs(cluster, state.now))
        while state.recent_query_times[0] < state.now - 60:
            state.recent_query_times.popleft()


def _get_next_query_time(state: DispatchState) -> float:
    last, interval = state.last_query_time, state.query_interval
    if state.shutdown_time is not None:
        delay = min(
            max((last - state.shutdown_time) / 2, MIN_QUERY_DELAY_SECONDS), MAX_SHUTDOWN_DELAY_SECONDS
        )
        return max(last, state.shutdown_time) + delay
    routine = last + min(
        interval * 2 ** min(state.query_failure_count, 10), max(interval, MAX_BACKOFF_SECONDS)
    )
    if (requested := state.status_request_time) is None:
        return routine
    # The delay grows with the age of the request, and with the number of queries in the minute before it.
    recent_count = sum(time > requested - 60 for time in state.recent_query_times)
    delay = max(last - requested, MIN_QUERY_DELAY_SECONDS * 1.5 ** min(recent_count, 20))
    return min(routine, max(requested + MIN_QUERY_DELAY_SECONDS, last + delay))


def record_query_failure(state: DispatchState, event: events.QueryFailed) -> None:
    state.active_query_count, state.last_query_time = state.active_query_count - 1, state.now
    state.query_failure_count += 1
    state.warn_of_outage(event.message)


def apply_statuses(state: DispatchState, event: events.JobsQueried) -> None:
    state.active_query_count, state.last_query_time = state.active_query_count - 1, state.now
    state.query_failure_count, state.is_speculation_due = 0, True
    if "outage" in state.warning_topics:
        state.warning_topics.remove("outage")
        state.emit(ReportWarning("Slurm answers again."))
    merged = state.job_statuses[event.cluster] | event.changes
    statuses = state.job_statuses[event.cluster] = {key: status for key, status in merged.items() if status}
    queried = [a for a in state.allocations.values() if a.cluster == event.cluster]
    # Ended ones come first, while the adopted tasks that they share with live ones are still unverified.
    queried.sort(key=lambda a: a.id in statuses and statuses[a.id].state not in TERMINAL_STATES)
    for allocation in [a for a in queried if a.update_time < event.start_time]:
        if allocation.state is not AllocationState.ENDED:
            _apply_status(state, allocation, statuses.get(allocation.id.partition(".")[0]))
    if not any(map(_needs_status, state.allocations.values())):
        state.status_request_time = None


def _needs_status(allocation: Allocation) -> bool:
    is_active = not allocation.status or allocation.status.state in _ACTIVE_STATES
    return allocation.state is not AllocationState.ENDED and (
        allocation.state is AllocationState.UNCONFIRMED
        or allocation.must_confirm_end
        or any(
            t.is_unverified or (is_active and t.claim and t.claim.state != RUNNING) for t in allocation.tasks
        )
    )


def _apply_status(state: DispatchState, allocation: Allocation, status: JobStatus | None) -> None:
    allocation.status = status
    claim = next((task.claim for task in allocation.tasks if task.claim), None)
    if status and allocation.state in _UNLISTED_STATES:
        confirm_allocation(state, allocation, status.slurm_id)
        if allocation.state is AllocationState.ENDED:
            return
    if status and status.state == "PENDING" and "." in allocation.id:
        end_allocation(state, allocation, GONE)  # A requeued worker resumes no stale task.
    elif status and status.state not in TERMINAL_STATES:
        for task in list(allocation.tasks):
            task.is_unverified &= status.state == "COMPLETING"
            if status.state not in _ACTIVE_STATES and task.state in (TaskState.SUBMITTED, TaskState.RUNNING):
                _apply_inactive_status(state, task, allocation, status)
    elif status:
        if status.state in ("NODE_FAIL", "BOOT_FAIL"):
            _exclude_nodes(state, status.nodes or (claim.node if claim else ""))
        end_allocation(state, allocation, status.state)
    elif allocation.state in _UNLISTED_STATES and allocation.queue and state.shutdown_time is None:
        _handle_lost_allocation(state, allocation)
    else:
        if claim:
            state.emit(QueryPastStates(allocation.id, allocation.cluster, claim))
        end_allocation(state, allocation, None if claim else GONE)


def _handle_lost_allocation(state: DispatchState, allocation: Allocation) -> None:
    """It stays attached to its task, which it could still claim."""
    tasks = list(allocation.tasks)
    if allocation.state is AllocationState.UNCONFIRMED:
        state.set_allocation_state(allocation, AllocationState.LOST)
    elif state.now - allocation.update_time > LOST_TIMEOUT_SECONDS:
        for task in tasks:
            detach_task(state, task, allocation)
        end_allocation(state, allocation, GONE)
    for task in tasks:
        review_task(state, task)


def _apply_inactive_status(
    state: DispatchState, task: Task, allocation: Allocation, status: JobStatus
) -> None:
    task.deadline = math.inf  # Even after a failure, Slurm may run it again.
    job_name = task.request.job_name
    subject = f"Slurm job {status.slurm_id} ({job_name})"
    if status.state != "PENDING":
        state.warn_once(f"{subject} is {status.state}; we wait for it.")
    elif task.claim and state.warn_once(f"{subject} was requeued, and will run again.", task.claim[:3]):
        state.emit(QueryPastStates(allocation.id, allocation.cluster, task.claim))
    # A job in several partitions shows the reason of only one.
    elif (
        (cause := explain_permanent_reason(status.reason)) and "," not in status.partition and not task.claim
    ):
        message = f"it can never start, as {cause}"
        if allocation.padding_minutes and is_time_limit(cause):
            reduce_padding(task.queue, allocation.padding_minutes, message)
        elif allocation.placement:
            reject_allocation(task.queue, allocation.placement, allocation.slot_count, message)
        allocation.is_reassignable = False
        withdraw_task(state, task, None)
    elif allocation.padding_minutes and not task.claim and _is_delayed_by_padding(task, status):
        task.queue.reservation_padding = (
            state.now + RESERVATION_TIMEOUT_SECONDS,
            allocation.padding_minutes // 4,
        )
        allocation.is_reassignable = False
        withdraw_task(state, task, None)
        request_status(state)
    elif (
        status.reason not in _ROUTINE_REASONS
        or state.now - allocation.submit_time > 1.5 * state.query_interval
    ):
        state.warn_once(
            f"{subject} is waiting: {explain_pending_reason(status.reason)}.", (job_name, status.reason)
        )


def _is_delayed_by_padding(task: Task, status: JobStatus) -> bool:
    """With --time-min, Slurm itself shortens an allocation that would overlap a reservation."""
    return not task.queue.spec.supports_time_min and is_waiting_for_reservation(status.reason)


def apply_past_states(state: DispatchState, event: events.PastStatesQueried) -> None:
    if {"NODE_FAIL", "BOOT_FAIL"}.intersection(event.states[-2:]):
        _exclude_nodes(state, event.node)
    allocation = state.allocations.get(event.allocation_id)
    if allocation and allocation.state is AllocationState.ENDED and not allocation.end_state:
        last_state = event.states[-1] if event.states else GONE
        end_allocation(state, allocation, last_state if last_state in TERMINAL_STATES else GONE)


def _exclude_nodes(state: DispatchState, nodes: str) -> None:
    if nodes:
        state.failed_nodes.add(nodes)
        state.warn_once(f"Node {nodes} failed, and is avoided from now on.")
