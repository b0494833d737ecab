"""Jobs avoid nodes whose CPU architecture differs from the controller's, unless a rule requests them."""

import random
from dataclasses import replace

import pytest
from live import LiveSite

from snakemake_executor_plugin_gpuslurm.model.foreign_nodes import format_host_list
from snakemake_executor_plugin_gpuslurm.sandbox.layout import Layout, Nodes
from snakemake_executor_plugin_gpuslurm.slurm import cluster as cluster_module

LAYOUT = Layout(
    nodes=[
        Nodes("cpu", partitions=["cpu"]),
        Nodes("armcpu", count=2, features=["aarch64"], partitions=["cpu", "other"]),
        Nodes("h200", gres="gpu:h200:2", partitions=["gpu"]),
        Nodes("armh200", gres="gpu:h200:2", partitions=["gpu"]),
        Nodes("grace", gres="gpu:gh200:4", partitions=["gpu", "superchip"]),
    ],
    partitions={"other": "Default=YES", "cpu": "", "gpu": "", "superchip": ""},
)


@pytest.mark.parametrize("site_text", [None, "extends: discovered", "cards: {h200: {}, gh200: {}}"])
def test_foreign_nodes_are_reached_only_on_request(cluster, monkeypatch, tmp_path, site_text):
    read_nodes = cluster_module.read_nodes

    def read_with_architectures(name):
        return [
            replace(node, architecture="aarch64" if node.name == "armh200-1" else "x86_64")
            for node in read_nodes(name)
        ]

    monkeypatch.setattr(cluster_module, "read_nodes", read_with_architectures)
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    (site := tmp_path / "site.yaml").write_text(site_text or "")
    live = LiveSite(cluster(LAYOUT), monkeypatch, site_text and str(site))
    has_routes = "cards" not in (site_text or "")
    partition = {} if has_routes else {"slurm_partition": "gpu"}
    assert live.find_reachable_nodes(gpus=1, **partition) == {"h200"}
    assert live.find_reachable_nodes(gpu_model="gh200", **partition) == {"grace"}
    assert live.find_reachable_nodes(gpus=1, slurm_partition="superchip") == {"grace"}
    assert "on aarch64 nodes, used only when named" in live.get_rejection(gpus=3)
    assert live.find_reachable_nodes(slurm_partition="cpu") == {"cpu"}
    assert live.find_reachable_nodes(slurm_partition="cpu", constraint="aarch64") == {"armcpu"}
    assert live.find_reachable_nodes(slurm_partition="other") == {"armcpu"}
    if has_routes:
        assert live.find_reachable_nodes() == {"cpu"}
        assert "The nodes of other are aarch64" in live.get_rejection(threads=999)


def test_aarch64_controller_uses_only_aarch64_nodes(cluster, monkeypatch):
    read_nodes = cluster_module.read_nodes
    monkeypatch.setattr(
        cluster_module,
        "read_nodes",
        lambda name: [
            replace(node, architecture="aarch64" if node.name.startswith(("arm", "grace")) else "x86_64")
            for node in read_nodes(name)
        ],
    )
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    assert LiveSite(cluster(LAYOUT), monkeypatch).find_reachable_nodes(gpus=1) == {"armh200", "grace"}


def test_slurm_expands_format_host_list_to_the_same_names(cluster):
    rng = random.Random(1)
    forms = ["n{}", "n{:03}", "rack1-n{:02}", "gpu{}a"]
    names = {rng.choice(forms).format(rng.randrange(120)) for _ in range(300)}
    assert (
        set(
            cluster("platform-r")
            .check_output("scontrol", "show", "hostnames", format_host_list(names))
            .split()
        )
        == names
    )
