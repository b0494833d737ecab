from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from slurm_text import format_node

from snakemake_executor_plugin_gpuslurm.sandbox.layout import Layout, Nodes
from snakemake_executor_plugin_gpuslurm.slurm.nodes import parse_gres, parse_nodes, read_nodes

GIB_BYTES = 1024**3


@pytest.mark.parametrize(
    ("text", "gpus", "others"),
    [
        ("(null)", {}, {}),
        ("gpu:4", {"": 4}, {}),
        ("gpu:a100", {"a100": 1}, {}),
        ("gpu:2080:4", {"2080": 4}, {}),
        ("gpu:A100:4,gpumem:no_consume:80G", {"A100": 4}, {"gpumem": 80 * GIB_BYTES}),
        ("gpu:rtx_pro_6000_b:2(S:0-1),gpumem:96G", {"rtx_pro_6000_b": 2}, {"gpumem": 96 * GIB_BYTES}),
        ("gpu:h200:1(S:0),gpu:h200_3g.71gb:4(S:0-1)", {"h200": 1, "h200_3g.71gb": 4}, {}),
        ("gpu:nvidia_a30_2g.12gb:20(S:0,3)", {"nvidia_a30_2g.12gb": 20}, {}),
        ("gpu:nvidia_h200:4(S:0),gpu:nvidia_h200:4(S:1)", {"nvidia_h200": 8}, {}),
        ("gpu:nvidia_h200:4(S:0-1),gpu:nvidia_h200:4", {"nvidia_h200": 4}, {}),
        ("gpu:rtx_2080_ti:2(IDX:0,4)", {"rtx_2080_ti": 2}, {}),
        ("gpu:(null):0(IDX:N/A)", {}, {}),
        ("gpu:(null):3(IDX:0-2)", {"": 3}, {}),
        (
            "gpumem:no_consume:40G,shard:3(1/5,2/5),gpu:4(S:0-1)",
            {"": 4},
            {"gpumem": 40 * GIB_BYTES, "shard": 3},
        ),
        ("gpu:a40:2(S:0),mps:a40:200(S:0),tmp:1T", {"a40": 2}, {"mps": 200, "tmp": 1024 * GIB_BYTES}),
    ],
)
def test_parse_gres_on_real_output(text, gpus, others):
    assert tuple(map(dict, parse_gres(text))) == (gpus, others)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.from_regex(r"[A-Za-z0-9][\w.+-]{0,9}", fullmatch=True), st.integers(1, 64))),
    st.sampled_from(["", "(S:0)", "(S:0,3)", "(IDX:0-1,4)"]),
)
def test_every_gpu_is_counted_under_its_type(entries, suffix):
    expected = sum((Counter({gres_type: count}) for gres_type, count in entries), Counter())
    assert (
        dict(parse_gres(",".join(f"gpu:{gres_type}:{count}{suffix}" for gres_type, count in entries))[0])
        == expected
    )


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*":,()0 7GkN/A", "gpu", "no_consume", "(null)"])).map("".join))
def test_parse_gres_never_raises_or_returns_a_zero_amount(text):
    assert all(amount > 0 for amounts in parse_gres(text) for _, amount in amounts)


def test_specialized_cores_and_memory_are_subtracted():
    text = format_node(
        gres="gpu:h100:4(S:0-1)", used="gpu:h100:1(IDX:2)", busy=2, used_mem=8, partitions="a,b"
    )
    [node] = parse_nodes(text)
    assert (node.name, node.idle_cpus, node.used_mem, node.used_gpus) == ("n1", 60, 8, (("h100", 1),))
    hardware = node.hardware
    assert (hardware.partitions, hardware.cpus, hardware.mem) == (("a", "b"), 62, 500000)
    assert (hardware.gpus, hardware.features) == ((("h100", 4),), set())


def test_reason_and_comment_fields_are_ignored():
    text = format_node(tail="Reason=was State=DOWN Comment=GresUsed=gpu:4\nNodeName=gone, see ticket")
    assert parse_nodes(text) == parse_nodes(format_node())


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ("MIXED", True),
        ("IDLE+CLOUD+POWERED_DOWN", True),
        ("IDLE+DYNAMIC_NORM", True),
        ("IDLE+DRAIN", False),
        ("IDLE+RESERVED", False),
        ("IDLE+BLOCKED", False),
        ("DOWN+NOT_RESPONDING", False),
    ],
)
def test_accepts_jobs_by_state(state, expected):
    assert parse_nodes(format_node(state=state))[0].accepts_jobs == expected


def test_future_and_unpartitioned_nodes_are_omitted():
    assert parse_nodes(format_node(state="FUTURE") + format_node(partitions="")) == []


def test_read_nodes_of_another_cluster(cluster, monkeypatch):
    other = Layout("other", [Nodes("far", gres="gpu:h100:2")], {"main": "Hidden=YES"})
    monkeypatch.setenv(
        "SLURM_CONF", cluster(Layout(accounting=True, peer_clusters=[other])).env["SLURM_CONF"]
    )
    [node] = read_nodes("other")
    assert (node.name, node.hardware.gpus) == ("far-1", (("h100", 2),))
