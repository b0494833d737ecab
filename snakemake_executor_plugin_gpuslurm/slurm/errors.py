"""What the errors of Slurm's clients mean."""

import re

from .client import NoReplyError, SlurmError

# Slurm's own texts only: a site's permanent rejection may well say "try again".
_OUTAGE = re.compile(
    "socket timed out|zero bytes were transmitted|unable to contact slurm|rate limit exceeded"
    "|resource temporarily unavailable|job can not be altered now"
    "|connection (refused|reset|timed out|failure)|transport endpoint|backup (controller )?in standby"
    "|controller is in standby|munge (en|de)code failed|protocol authentication error"
    "|problem talking to the database|unable to connect to database|persistent connection"
    "|can't be reached now|i/o error writing script|unexpected message received",
    re.IGNORECASE,
)
_USER_LIMIT = r"AssocMaxSubmitJobLimit|QOSMaxSubmitJobPerUserLimit"
_SUBMIT_LIMITS = {
    _USER_LIMIT: "You are at Slurm's limit on submitted jobs",
    r"(Assoc|QOS)GrpSubmitJobsLimit|MaxSubmitJobsPerAccount": (
        "Your account or QOS is at Slurm's limit on submitted jobs, which counts other users' jobs too"
    ),
    r"MaxJobCount|unable to create job record": "Slurm's queue is full",
    r"jobs per hour limit|too many simultaneous jobs": "You are at the site's limit on submitted jobs",
}


def is_outage(error: SlurmError) -> bool:
    """Return whether error says nothing about the request itself, which Slurm may have carried out."""
    return isinstance(error, NoReplyError) or bool(_OUTAGE.search(str(error).splitlines()[-1]))


def describe_submit_limit(message: str) -> str | None:
    """Return which limit on the number of jobs message reports, or None if it reports none."""
    for pattern, description in _SUBMIT_LIMITS.items():
        if match := re.search(pattern, message, re.IGNORECASE):
            return f"{description} ({match[0]})"
    return None


def is_user_limit(message: str) -> bool:
    """Return whether message reports a limit that counts only this user's jobs."""
    return bool(re.search(_USER_LIMIT, message))


def is_submission_disabled(message: str) -> bool:
    return "system submissions disabled" in message.lower()


def is_partition_unavailable(message: str) -> bool:
    return "required partition not available" in message.lower()


def is_array_limit(message: str) -> bool:
    return "Invalid job array specification" in message


def is_private(error: SlurmError) -> bool:
    return "Access/permission denied" in str(error)


def is_time_limit(message: str) -> bool:
    return bool(re.search(r"MaxWall|PartitionTimeLimit|Requested time limit", message))
