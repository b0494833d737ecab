"""Slurm's job states and pending reasons, in plain words."""

import re
from functools import cache

GONE = "GONE"
# Any other state, known or not, means that the job may still run.
TERMINAL_STATES = {
    "BOOT_FAIL": "its node failed to boot",
    "CANCELLED": "it was cancelled",
    "COMPLETED": "its allocation ended without a result",
    "DEADLINE": "it missed its deadline",
    "FAILED": "its allocation failed",
    "NODE_FAIL": "its node failed",
    "OUT_OF_MEMORY": "it ran out of host memory",
    "PREEMPTED": "it was preempted, and will not be requeued",
    "TIMEOUT": "it reached its time limit",
    GONE: "it left the queue with no record, as a cancelled job does",
}

# A kill for memory may leave the job FAILED or CANCELLED: in a step of srun, or without cgroups.
_MEMORY_KILL = re.compile(r"error: .*(oom[-_]kill event|[Ee]xceeded (job|step|virtual )? ?memory limit)")

_PERMANENT_REASONS = {
    r"PartitionTimeLimit|\w+MaxWall\w+": "its run time is over the limit; lower runtime",
    r"(QOS|Assoc)Max\w+Per(Job|Node)\w*|MaxMemPerLimit": "it asks for more than one job may have",
    r"QOSMin\w+": "it asks for less than its QOS demands",
    r"(Account|QOS)NotAllowed": "its account or QOS is not allowed there",
    r"DependencyNeverSatisfied": "a job that it depends on has failed",
}
_HELD_REASONS = r"JobHeld\w+|.*[Hh]eld.*|JobHoldMaxRequeue"
_TEMPORARY_REASONS = {
    r"Resources": "the cores, memory or GPUs that it needs are in use",
    r"Priority": "jobs of higher priority are ahead of it",
    _HELD_REASONS: "it is held until `scontrol release` frees it",
    r"ReqNodeNotAvail.*|Nodes required.*|NodeDown": "the nodes that it needs are down, drained or reserved",
    r"Partition(Down|Inactive)": "its partition is closed for now",
    r"PartitionConfig|PartitionNodeLimit|BadConstraints": "no node that is up can hold it",
    # Slurm also shows this for a moment on jobs that are fine.
    r"Invalid(Account|QOS)": "Slurm does not know its account or QOS",
    r"BeginTime": "it was requeued or deferred, and its start time has not come",
    r"Reservation": "its reservation has not begun or is full",
    r"(QOS|Assoc|Max)\w+": "you or your group are at a usage limit",
}


def has_oom_kill_message(log: str) -> bool:
    return bool(_MEMORY_KILL.search(log))


def _explain_reason(reason: str, table: dict[str, str]) -> str | None:
    found = (text for pattern, text in table.items() if re.fullmatch(pattern, reason))
    return next((f"{text} ({reason})" for text in found), None)


@cache
def explain_permanent_reason(reason: str) -> str | None:
    return _explain_reason(reason, _PERMANENT_REASONS)


def is_held(reason: str) -> bool:
    return bool(re.fullmatch(_HELD_REASONS, reason))


@cache
def is_waiting_for_resources(reason: str) -> bool:
    """Return False for a hold, a limit, and a job that the scheduler has yet to evaluate."""
    return bool(re.fullmatch(r"Resources|Priority|ReqNodeNotAvail.*|Nodes required.*", reason))


@cache
def explain_pending_reason(reason: str) -> str:
    return (
        _explain_reason(reason, _PERMANENT_REASONS | _TEMPORARY_REASONS) or f"Slurm gives the reason {reason}"
    )


def is_waiting_for_reservation(reason: str) -> bool:
    """Return whether the job would overlap a maintenance reservation."""
    return "Reserved for maintenance" in reason
