"""Reads the user's associations and the cluster's QOS, as far as the user has permission."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from ..errors import UserError
from . import client
from .text import parse_minutes, parse_names, parse_records

TIMEOUT_SECONDS = 15
_JOB_COUNT_LIMITS = ("MaxSubmit", "MaxJobs", "GrpJobs", "GrpSubmit")
_SHARED_LIMITS = ("MaxWall", "MaxTRES", "MaxTRESPerNode", "GrpTRES", *_JOB_COUNT_LIMITS)
_USER_FIELDS = ("DefaultAccount", "Cluster", "Account", "Partition", "QOS", "DefaultQOS", *_SHARED_LIMITS)
_QOS_FIELDS = "Name", "Flags", "Preempt", "PreemptMode", "MaxTRESPU", "MaxTRESPA", "MinTRES", *_SHARED_LIMITS
_CACHED_LIMITS = {
    "MaxWallPJ": "MaxWall", "MaxTRESPJ": "MaxTRES", "MaxTRESPN": "MaxTRESPerNode", "MinTRESPJ": "MinTRES",
    "GrpTRES": "GrpTRES", "GrpJobs": "GrpJobs", "GrpSubmitJobs": "GrpSubmit", "MaxJobs": "MaxJobs",
    "MaxSubmitJobs": "MaxSubmit",
}  # fmt: skip

LimitMap = Mapping[tuple[str, str], int]
"""Maps Slurm's name for a limit, and `minutes`, `jobs` or a TRES, to its value. Memory is in MiB."""


@dataclass(frozen=True)
class Association:
    account: str
    partition: str = ""
    qos: tuple[str, ...] | None = None
    """None if unknown."""
    default_qos: str = "normal"
    limits: LimitMap = field(default_factory=dict)


@dataclass(frozen=True)
class Qos:
    limits: LimitMap = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    preempts: tuple[str, ...] = ()
    preempt_mode: str = "cluster"


@dataclass(frozen=True)
class Accounting:
    """Each field is empty if accounting is disabled, or the user may not read it."""

    default_account: str | None = None
    associations: tuple[Association, ...] = ()
    qos: Mapping[str, Qos] = field(default_factory=dict)
    parents: Mapping[str, str] = field(default_factory=dict)

    def list_account_ancestry(self, account: str) -> list[str]:
        ancestry = [account]
        while (parent := self.parents.get(ancestry[-1])) and parent not in ancestry:
            ancestry.append(parent)
        return ancestry


def read_accounting(user: str, cluster: str, with_parents: bool) -> Accounting:
    """Return user's data in at most three calls. The fallback, assoc_mgr, lacks the user's QOS list."""
    table = ("sacctmgr", "--noheader", "--parsable2", "show")
    with ThreadPoolExecutor() as pool:  # Each call takes a third of a second, most of it idle.
        qos = pool.submit(_try_query, *table, "qos", f"format={','.join(_QOS_FIELDS)}")
        try:
            user_format = f"format={','.join(_USER_FIELDS)}"
            users = _try_query(*table, "user", f"name={user}", "withassoc", user_format)
            accounting = parse_tables(users, qos.result(), cluster)
        except KeyboardInterrupt:
            client.kill_clients()
            raise
    if accounting.associations and accounting.qos and not with_parents:
        return accounting
    flags = "flags=assoc" if accounting.qos else "flags=assoc,qos"
    text = _try_query("scontrol", "--oneliner", "show", "assoc_mgr", f"users={user}", flags)
    cached = parse_cache(text, user)
    base = accounting if accounting.associations else cached
    return replace(base, qos=accounting.qos or cached.qos, parents=cached.parents)


def _try_query(*argv: str) -> str:
    try:
        return client.run_client(*argv, timeout=TIMEOUT_SECONDS).stdout
    except client.SlurmError, UserError, PermissionError:
        return ""


def parse_tables(users: str, qos: str, cluster: str) -> Accounting:
    rows = [row for row in _parse_rows(users, _USER_FIELDS) if row["Cluster"] == cluster.lower()]
    associations = []
    for row in rows:
        allowed = parse_names(row["QOS"])
        default = row["DefaultQOS"] or (allowed[0] if len(allowed) == 1 else "normal")
        limits = _parse_limits(row)
        associations.append(Association(row["Account"], row["Partition"], allowed or None, default, limits))
    return Accounting(
        default_account=next((row["DefaultAccount"] for row in rows), None) or None,
        associations=tuple(associations),
        qos={
            row["Name"]: Qos(
                _parse_limits(row), parse_names(row["Flags"]), parse_names(row["Preempt"]), row["PreemptMode"]
            )
            for row in _parse_rows(qos, _QOS_FIELDS)
        },
    )


def parse_cache(text: str, user: str) -> Accounting:
    default, associations, qos = None, [], {}
    parents: dict[str, str] = {}
    for record in parse_records(re.sub(r"\([\d.]+\)| (?:Comment|Account Limits)=.*", "", text)):
        limits = _parse_limits({limit: record.get(key, "") for key, limit in _CACHED_LIMITS.items()})
        if "QOS" in record:
            qos[record["QOS"]] = Qos(limits)
        elif account := record.get("Account"):
            # Since 23.11 the user's record lists the parent accounts, whose own records may be private.
            lineage = record.get("Lineage", "").partition("/0-")[0].strip("/").split("/")
            parents |= dict(zip(lineage[1:], lineage, strict=False))
            if record.get("UserName") == user:
                associations.append(Association(account, record.get("Partition", ""), limits=limits))
                default = account if record.get("DefAssoc") == "Yes" else default
            elif not record.get("UserName"):
                parents[account] = record.get("ParentAccount", "")
    return Accounting(default, tuple(associations), qos, parents)


def _parse_rows(text: str, fields: tuple[str, ...]) -> list[dict[str, str]]:
    rows = (line.split("|") for line in text.splitlines())
    return [dict(zip(fields, row, strict=True)) for row in rows if len(row) == len(fields)]


def _parse_limits(row: Mapping[str, str]) -> LimitMap:
    limits = {(limit, "jobs"): int(row[limit]) for limit in _JOB_COUNT_LIMITS if row.get(limit, "").isdigit()}
    if max_wall := parse_minutes(row["MaxWall"]):
        limits["MaxWall", "minutes"] = max_wall
    for limit in (limit for limit in row if "TRES" in limit):
        for tres, number, unit in re.findall(r"([^,=]+)=(\d+(?:\.\d+)?)([KMGTP]?)", row[limit]):
            power = "KMGTP".index(unit or "M") - 1 if tres == "mem" else " KMGTP".index(unit or " ")
            limits[limit, tres] = int(float(number) * 1024**power)
    return limits
