import pytest
from clusters import wait_until
from hypothesis import given, settings
from hypothesis import strategies as st
from live import LiveSite

from snakemake_executor_plugin_gpuslurm.discovery.capacity import _count_multinode_jobs, get_capacity
from snakemake_executor_plugin_gpuslurm.sandbox.layout import Layout, Nodes
from snakemake_executor_plugin_gpuslurm.slurm.nodes import read_nodes


@pytest.fixture
def live(cluster, monkeypatch):
    nodes = [
        Nodes("a100", count=3, cpus=16, memory=64000, gres="gpu:a100:4"),
        Nodes("small", gres="gpu:2", features=["t4"]),
        Nodes("large", gres="gpu:2", features=["l40s"]),
    ]
    return LiveSite(cluster(Layout(nodes=nodes)), monkeypatch)


def count_allocations(live, **resources):
    capacity = get_capacity(live.place_resources(**resources).placements[0], live.site, read_nodes())
    return capacity.free, capacity.total


def test_capacity_depends_on_gpus_cores_memory_and_node_state(live):
    a100 = {"gpu_model": "a100"}
    assert count_allocations(live, gpus=1) == (16, 16)
    assert count_allocations(live, gpus=1, gpu_model="t4") == (2, 2)
    assert count_allocations(live, gpus=3, **a100) == (3, 3)
    assert count_allocations(live, gpus=1, threads=8, **a100) == (6, 6)
    assert count_allocations(live, gpus=1, mem_mb=40000, **a100) == (3, 3)
    assert count_allocations(live, gpus=8, nodes=2, tasks=2, **a100) == (1, 1)
    assert count_allocations(live, gpus=4, nodes=2, tasks=2, **a100) == (3, 3)

    live.cluster.check_output("scontrol", "update", "NodeName=a100-3", "State=DRAIN", "Reason=repair")
    for options in ["--gres=gpu:a100:3", "-wa100-1"], ["--gres=gpu:1", "-wsmall-1"]:
        live.cluster.check_output("sbatch", *options, "--output=/dev/null", "--wrap=sleep 60")
    wait_until(lambda: live.cluster.check_output("squeue", "-ho", "%t").split() == ["R", "R"])
    assert count_allocations(live, gpus=1, **a100) == (5, 12)
    assert count_allocations(live, gpus=1, gpu_model="t4") == (1, 2)
    assert count_allocations(live, gpus=4, nodes=2, tasks=2, **a100) == (0, 3)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 8), max_size=8), st.integers(1, 4))
def test_multinode_job_count_equals_greedy_placement(slot_counts, node_count):
    remaining, job_count = sorted(slot_counts, reverse=True), 0
    while len(remaining) >= node_count and remaining[node_count - 1]:
        remaining = sorted(
            [count - (index < node_count) for index, count in enumerate(remaining)], reverse=True
        )
        job_count += 1
    assert _count_multinode_jobs(slot_counts, node_count) == job_count
