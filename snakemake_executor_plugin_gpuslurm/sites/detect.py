"""Detects which bundled site this machine belongs to."""

import os
import socket
from collections.abc import Iterator
from fnmatch import fnmatchcase

from ..errors import UserError
from ..model.site import Detection
from .load import build_site, list_bundled_names, read_chain


def detect_site(cluster_name: str) -> tuple[str, str] | None:
    """Return the name of the matching site and the reason, or None. Raise UserError if several match."""
    hosts = list_host_names()
    reasons = {
        name: reason
        for name in list_bundled_names()
        if (reason := next(_iter_matches(build_site(read_chain(name)).detection, cluster_name, hosts), None))
    }
    if len(reasons) > 1:
        matches = " and ".join(f"{name} (by {reason})" for name, reason in reasons.items())
        raise UserError(
            f"This cluster matches {matches}. Name one, or `discovered`, with --gpuslurm-site "
            "or SNAKEMAKE_GPUSLURM_SITE."
        )
    return next(iter(reasons.items()), None)


def list_host_names() -> list[str]:
    name = socket.gethostname()
    return [name] if "." in name else [name, socket.getfqdn()]


def _iter_matches(detection: Detection, cluster_name: str, hosts: list[str]) -> Iterator[str]:
    if cluster_name.lower() in map(str.lower, detection.clusters):
        yield f"the cluster name {cluster_name}"
    for variable, pattern in detection.env.items():
        if (value := os.environ.get(variable)) and _matches_pattern(value, pattern):
            yield f"{variable}={value}"
    for host in hosts:
        if any(_matches_pattern(host, pattern) for pattern in detection.hosts):
            yield f"the host name {host}"


def _matches_pattern(text: str, pattern: str) -> bool:
    return fnmatchcase(text.lower(), pattern.lower())
