"""The invariants that the state alone can show. The simulator checks those about Slurm and the spool."""

import math
from collections import Counter
from collections.abc import Iterator

from .state import AllocationState, DispatchState, InvariantError, Task, TaskState

_CANCELLED_STATES = AllocationState.SURPLUS, AllocationState.CANCELLING


def validate_state(state: DispatchState) -> None:
    """Raise InvariantError with the first violation in state. The cost is linear in its size."""
    for description, subject, holds in _check_invariants(state):
        if not holds:
            raise InvariantError(f"Violated for {subject}: {description}")


def _check_invariants(state: DispatchState) -> Iterator[tuple[str, object, object]]:
    attempt_counts = Counter(task.request.attempt_id for task in state.tasks.values())
    scheduled_keys = {key for heap in state.waiting_heaps.values() for _, key in heap}
    scheduled_keys |= {task.key for batch in state.plan for tasks in batch.tasks for task in tasks}
    for key, task in state.tasks.items():
        yield "an attempt has one task", key, attempt_counts[task.request.attempt_id] == 1
        yield "its wait has a deadline or a cause", key, _can_progress(task, key in scheduled_keys)
        yield "its deadline has a timer", key, state.wake_time <= task.deadline
        for allocation in task.allocations:
            yield "its allocations list it", key, task in allocation.tasks + allocation.blocked_tasks
            yield "its allocations are tracked", key, state.allocations.get(allocation.id) is allocation
        if task.state is TaskState.RUNNING and task.claim:
            owners = [allocation.id for allocation in task.allocations]
            yield "a claimed task has one allocation", key, owners == [task.claim.allocation_id]
    for name, allocation in state.allocations.items():
        yield "it is indexed by state", name, allocation in state.allocations_in[allocation.state]
        yield "its tasks list it", name, all(allocation in task.allocations for task in allocation.tasks)
        if allocation.state in _CANCELLED_STATES and not allocation.must_confirm_end:
            yield "an allocation to be cancelled holds no task", name, not allocation.tasks
        if allocation.state is AllocationState.PENDING and not allocation.must_confirm_end:
            yield (
                "a pending allocation is needed",
                name,
                allocation.tasks or allocation.unstarted_element_count,
            )
    is_polled = state.wake_time < math.inf or state.active_query_count or state.is_finished
    yield "allocations are polled", state.run, is_polled or not state.allocations


def _can_progress(task: Task, is_scheduled: bool) -> bool:
    match task.state:
        case TaskState.WAITING:
            return is_scheduled and not task.allocations
        case TaskState.OFFERED:
            return task.deadline < math.inf
        case TaskState.BLOCKED | TaskState.SUBMITTED | TaskState.RUNNING:
            return bool(task.allocations) and not any(allocation.end_state for allocation in task.allocations)
    return task.state not in (TaskState.NEW, TaskState.ENDED)
