"""Reads the live cluster's configuration, partitions, nodes and accounting in at most six calls."""

import grp
import logging
import os
import pwd
import re
import socket
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from ..errors import UserError
from . import client
from .accounting import Accounting, read_accounting
from .errors import is_outage, is_private
from .nodes import Hardware, Node, read_nodes
from .partitions import AccessList, Partition, read_partitions

OUTAGE_SECONDS = 300
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class User:
    name: str
    groups: tuple[str, ...]
    host: str


@dataclass(frozen=True)
class Cluster:
    config: Mapping[str, str]
    partitions: Mapping[str, Partition]
    nodes: Sequence[Node]
    accounting: Accounting
    user: User

    @property
    def name(self) -> str:
        return self.config.get("ClusterName", "this cluster")

    @property
    def has_private_nodes(self) -> bool:
        """Whether PrivateData hides the partitions or nodes from this user."""
        return not self.partitions and bool(re.search("nodes|partitions", self.config.get("PrivateData", "")))

    @property
    def has_accounting(self) -> bool:
        return _has_accounting(self.config)

    @property
    def has_account_inheritance(self) -> bool:
        """Whether AllowAccounts and DenyAccounts include child accounts, as they do since 23.02."""
        return self.version >= (23,)

    @property
    def needs_scancel_wrapper(self) -> bool:
        """Whether `scancel $SLURM_JOB_ID` fails in an array element, as it does before 23.02.6."""
        return self.version < (23, 2, 6)

    @property
    def supports_time_min(self) -> bool:
        """Before 25.05.4, a job that the backfill scheduler starts gets exactly its `--time-min`."""
        return self.version >= (25, 5, 4)

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.config.get("SLURM_VERSION", "24"))))

    @property
    def enforces_all_partition_limits(self) -> bool:
        """Whether a job for several partitions must meet the limits of all of them."""
        return self.config.get("EnforcePartLimits") == "ALL"

    def is_enforced(self, option: str) -> bool:
        return option in self.config.get("AccountingStorageEnforce", "").split(",")

    @cached_property
    def hardware(self) -> dict[str, Counter[Hardware]]:
        """For each partition, the node count of each Hardware."""
        counts = {name: Counter[Hardware]() for name in self.partitions}
        for node in self.nodes:
            for name in node.hardware.partitions:
                counts.setdefault(name, Counter())[node.hardware] += 1
        return counts


def read_cluster(name: str | None = None) -> Cluster:
    """Return the cluster called name, by default the local one. Raise UserError if Slurm does not reply."""
    retry, user = _OutageRetrier(), _get_user()
    argv = ["scontrol", *client.on_cluster(name), "show", "config"]
    config = parse_config(retry(lambda: client.run_client(*argv)).stdout)
    partitions, nodes = retry(lambda: _read_layout(name))
    accounting = Accounting()
    if _has_accounting(config):
        with_parents = any(partition.accounts != AccessList() for partition in partitions.values())
        accounting = read_accounting(user.name, config.get("ClusterName", ""), with_parents)
    return Cluster(config, partitions, nodes, accounting, user)


def _read_layout(name: str | None) -> tuple[Mapping[str, Partition], Sequence[Node]]:
    try:
        return read_partitions(name), read_nodes(name)
    except client.SlurmError as error:
        if is_private(error):
            return {}, []
        raise


def parse_config(text: str) -> dict[str, str]:
    return dict(re.findall(r"^(\w+) *= *(.*?) *$", text, re.MULTILINE))


def _has_accounting(config: Mapping[str, str]) -> bool:
    return "slurmdbd" in config.get("AccountingStorageType", "")


def _get_user() -> User:
    name, groups = str(os.getuid()), []
    with suppress(KeyError):
        name = pwd.getpwuid(os.getuid()).pw_name
    for gid in {os.getgid(), *os.getgroups()}:
        with suppress(KeyError):
            groups.append(grp.getgrgid(gid).gr_name)
    return User(name, tuple(groups), socket.gethostname())


class _OutageRetrier:
    """Retries calls during a controller outage, with one deadline and backoff shared by all calls."""

    def __init__(self) -> None:
        self.deadline = time.monotonic() + OUTAGE_SECONDS
        self.delay = 0

    def __call__[T](self, read: Callable[[], T]) -> T:
        while True:
            try:
                return read()
            except client.SlurmError as error:
                if not is_outage(error) or time.monotonic() > self.deadline:
                    raise UserError(
                        f"Slurm did not describe the cluster: {error}\nTry again once `sinfo` works here."
                    ) from None
                if not self.delay:
                    _log.warning("Slurm does not answer (%s). Trying for %d seconds.", error, OUTAGE_SECONDS)
            self.delay = min(self.delay * 2 or 1, 15)
            time.sleep(self.delay)
