from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from slurm_text import format_partition

from snakemake_executor_plugin_gpuslurm.slurm.partitions import parse_partitions


def make_partition(**fields):
    return parse_partitions(format_partition(**fields))["main"]


def test_unlimited_values_are_none():
    partition = make_partition(time="UNLIMITED")
    assert (partition.state, partition.partition_qos, partition.submit_hosts) == ("UP", None, None)
    assert partition.max_runtime is partition.max_nodes is partition.max_cpus is partition.max_mem is None
    assert partition.accounts.allows_any("any")


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 365), st.integers(0, 23), st.integers(0, 59))
def test_max_time_is_parsed_to_minutes(days, hours, minutes):
    text = f"{days}-" * bool(days) + f"{hours:02}:{minutes:02}:00"
    assert make_partition(time=text).max_runtime == days * 1440 + hours * 60 + minutes


@pytest.mark.parametrize(
    ("accounts", "expected"),
    [("AllowAccounts=x,Lab", True), ("AllowAccounts=lab2", False), ("DenyAccounts=lab", False)],
)
def test_account_access_lists(accounts, expected):
    assert make_partition(accounts=accounts).accounts.allows_any("lab") == expected


@pytest.mark.parametrize(
    ("host", "expected"), [("login2.example.org", True), ("head", True), ("vis1", False)]
)
def test_submit_hosts(host, expected):
    assert replace(make_partition(), submit_hosts="login[1,2-4],head").accepts_jobs_from(host) == expected
