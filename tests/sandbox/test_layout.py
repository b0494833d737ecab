import pytest

from snakemake_executor_plugin_gpuslurm.discovery.load import load_site
from snakemake_executor_plugin_gpuslurm.model.site import Site
from snakemake_executor_plugin_gpuslurm.sandbox.layout import build_layout
from snakemake_executor_plugin_gpuslurm.sites.load import list_bundled_names


def build_nodes(**site):
    return {nodes.name: nodes for nodes in build_layout(Site.model_validate(site)).nodes}


@pytest.mark.parametrize("name", list_bundled_names())
def test_each_partition_has_nodes_and_each_node_its_own_name(name):
    for cluster in build_layout(load_site(name)).clusters:
        names = [name for nodes in cluster.nodes for name in nodes.names]
        assert len(set(names)) == len(names) <= 60
        assert {name for nodes in cluster.nodes for name in nodes.partitions} == set(cluster.partitions)


def test_one_type_in_two_sizes_differs_by_feature_and_gres():
    gpu_types = {f"v100-{gb}g": {"type": "v100", "features": f"mem{gb}", "per_node": 4} for gb in (16, 32)}
    nodes = build_nodes(cards=gpu_types, gpumem_gres="vram")["v100-32g"]
    assert (nodes.gres, nodes.features) == ("gpu:v100:4,vram:no_consume:32768M", ["mem32"])


def test_gpu_type_with_two_counts_per_node():
    routes = {f"x{n}": {"cards": "a100", "partition": f"p{n}", "per_node": n} for n in (4, 8)}
    nodes = build_nodes(cards={"a100": {"type": ""}}, routes=routes)
    assert (nodes["a100x4"].gres, nodes["a100x4"].partitions) == ("gpu:4", ["p4"])
    assert (nodes["a100x8"].gres, nodes["a100x8"].partitions) == ("gpu:8", ["p8"])


def test_site_without_gpu_flag_has_no_gres():
    assert build_nodes(cards={"h100": {}}, gpu_flag="none")["h100"].gres == ""


def test_node_size_follows_site_limits():
    nodes = build_nodes(
        cards={"h100": {"max_cpus": 48, "max_mem": "1GB"}}, routes={"big": {"min_mem": "1TB"}}
    )
    assert (nodes["h100"].cpus, nodes["h100"].memory) == (48, 1024)
    assert nodes["cpu"].memory >= 1024 * 1024


def test_accounting_runs_only_where_the_site_needs_it():
    assert build_layout(load_site("hazel")).accounting
    assert not build_layout(load_site("euler")).accounting
