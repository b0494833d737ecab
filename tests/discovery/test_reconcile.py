import pytest
from live import LiveSite

from snakemake_executor_plugin_gpuslurm.errors import UserError
from snakemake_executor_plugin_gpuslurm.sandbox.layout import Layout, Nodes


def make_hazel_layout(gpu, partners, granted="normal,short_gpu"):
    return Layout(
        nodes=[
            Nodes("cpu", partitions=["compute"]),
            Nodes("a100", gres="gpu:a100:4", partitions=["gpu", "gpu_partners"]),
            Nodes("l40s", gres="gpu:l40s:4", partitions=["gpu"]),
            Nodes("h200", gres="gpu:h200:4", partitions=["gpu_partners"]),
        ],
        partitions={
            "compute": "Default=YES",
            "gpu": f"MaxTime=4-0 AllowQos={gpu}",
            "gpu_partners": f"AllowQos={partners}",
        },
        accounting=True,
        sacctmgr=[
            "add qos short_gpu,partner MaxWall=120 Flags=DenyOnLimit",
            f"modify user $USER set qos={granted} defaultqos=normal",
        ],
    )


def get_partition_and_qos(live, **resources):
    assert live.find_reachable_nodes(gpus=1, **resources)
    return tuple(live.get_option(name, gpus=1, **resources) for name in ("--partition", "--qos"))


def test_hazel_with_short_gpu_qos_on_gpu(cluster, monkeypatch):
    live = LiveSite(
        cluster(make_hazel_layout(gpu="normal,short_gpu", partners="partner")), monkeypatch, "hazel"
    )
    assert get_partition_and_qos(live, gpu_model="a100", runtime=30) == ("gpu", "short_gpu")
    assert get_partition_and_qos(live, gpu_model="a100", runtime=300) == ("gpu", None)
    assert set(live.site.gpu_types) == {"a100", "l40s"}
    assert "does not have" in live.get_rejection(gpus=1, gpu_model="h200", runtime=30)
    assert live.get_rejection(runtime="5d")  # The QOS `long` does not exist.


def test_hazel_with_short_gpu_qos_on_gpu_partners(cluster, monkeypatch):
    sandbox = cluster(make_hazel_layout(gpu="normal", partners="short_gpu"))
    live = LiveSite(sandbox, monkeypatch, "hazel")
    assert get_partition_and_qos(live, gpu_model="a100", runtime=30) == ("gpu_partners", "short_gpu")
    assert get_partition_and_qos(live, gpu_model="h200", runtime=30) == ("gpu_partners", "short_gpu")
    assert get_partition_and_qos(live, gpu_model="l40s", runtime=30) == ("gpu", None)
    assert get_partition_and_qos(live, gpu_model="a100", runtime=300) == ("gpu", None)
    assert live.get_rejection(gpus=1, gpu_model="h200", runtime=300)

    sandbox.check_output(
        "sacctmgr", "-i", "modify", "user", live.resolution.cluster.user.name, "set", "qos=normal"
    )
    assert get_partition_and_qos(LiveSite(sandbox, monkeypatch, "hazel"), gpu_model="a100", runtime=30) == (
        "gpu",
        None,
    )


def test_renamed_removed_and_new_gpu_types_on_euler(cluster, monkeypatch):
    types = {
        "rtx4090": ("nvidia_geforce_rtx_4090", 24),
        "small": ("nvidia_a100-pcie-40gb", 40),
        "large": ("nvidia_a100_80gb_pcie", 80),
        "h200": ("nvidia_h200", 141),
    }
    nodes = [
        Nodes(name, gres=f"gpu:{gres_type}:8,gpumem:no_consume:{gb}G")
        for name, (gres_type, gb) in types.items()
    ]
    live = LiveSite(cluster(Layout(nodes=nodes)), monkeypatch, "euler")
    assert live.get_option("--gpus", gpus=1, gpu_model="rtx_4090") == "nvidia_geforce_rtx_4090:1"
    assert live.find_reachable_nodes(gpus=1, gpu_model="rtx_4090") == {"rtx4090"}
    assert live.find_reachable_nodes(gpus=1, gpu_model="a100_80gb") == {"large"}
    assert live.find_reachable_nodes(gpus=1, gpu_model="a100-pcie-40gb") == {"small"}
    assert live.find_reachable_nodes(gpus=1, gpu_model="a100") == {"small", "large"}
    assert live.find_reachable_nodes(gpus=1, gpumem="100GB") == {"h200"}
    assert "does not have" in live.get_rejection(gpus=1, gpu_model="rtx_3090")


def test_live_gpumem_overrides_the_site_file(cluster, monkeypatch, tmp_path):
    (tmp_path / "lab.yaml").write_text(
        "cards: {a100: {memory: 80GB}}\nroutes: {g: {partition: main, cards: all}}"
    )
    sandbox = cluster(Layout(nodes=[Nodes("gpu", gres="gpu:a100:2", features=["vram40"])]))
    live = LiveSite(sandbox, monkeypatch, str(tmp_path / "lab.yaml"))
    assert live.find_reachable_nodes(gpus=1, gpumem="40GB") == {"gpu"}
    assert "too small" in live.get_rejection(gpus=1, gpumem="60GB")


def test_renamed_partition_is_found(cluster, monkeypatch):
    layout = Layout(
        nodes=[Nodes("cpu", partitions=["batch"]), Nodes("a100", gres="gpu:a100:4", partitions=["accel"])],
        partitions={"batch": "Default=YES", "accel": ""},
    )
    live = LiveSite(cluster(layout), monkeypatch, "hazel")
    assert live.find_reachable_nodes(runtime=30) == {"cpu"}
    assert live.find_reachable_nodes(gpus=1, runtime=30) == {"a100"}
    assert live.get_option("--gres", gpus=1, runtime=30) == "gpu:a100:1"


def test_site_for_another_cluster_is_rejected(cluster, monkeypatch):
    with pytest.raises(UserError, match="hazel does not describe this cluster"):
        LiveSite(cluster(Layout(nodes=[Nodes("gpu", gres="gpu:t4:1")])), monkeypatch, "hazel")


def test_routes_require_an_association_with_their_account(cluster, monkeypatch, tmp_path):
    (tmp_path / "lab.yaml").write_text(
        """
        cards: {v100: {}, a100: {}, h100: {}}
        routes:
          v100: {partition: v100, cards: v100, account_suffix: "@v100"}
          a100: {partition: a100, cards: a100, account_suffix: "@a100"}
          h100: {partition: h100, cards: h100, account_suffix: "@h100"}
        """
    )
    gpu_types = ["v100", "a100", "h100"]
    accounts = "abc@v100,abc@a100,xyz@h100"
    layout = Layout(
        nodes=[Nodes(name, gres=f"gpu:{name}:4", partitions=[name]) for name in gpu_types],
        partitions=dict.fromkeys(gpu_types, ""),
        accounting=True,
        sacctmgr=[
            f"add account {accounts}",
            f"add user $USER account={accounts}",
            "modify user $USER set defaultaccount=abc@v100",
        ],
    )
    sandbox = cluster(layout)
    for account in None, "abc", "abc@v100":
        live = LiveSite(sandbox, monkeypatch, str(tmp_path / "lab.yaml"), account)
        assert live.find_reachable_nodes(gpus=1) == {"v100", "a100"}
        assert live.get_option("--account", gpus=1, gpu_model="a100") == "abc@a100"
        assert live.get_rejection(gpus=1, gpu_model="h100")
        assert live.find_reachable_nodes(gpus=1, slurm_account="xyz") == {"h100"}

    user = live.resolution.cluster.user.name
    sandbox.check_output("sacctmgr", "-i", "modify", "user", user, "set", "defaultaccount=lab")
    sandbox.check_output("sacctmgr", "-i", "delete", "user", user, "account=xyz@h100")
    live = LiveSite(sandbox, monkeypatch, str(tmp_path / "lab.yaml"))
    assert live.get_option("--account", gpus=1, gpu_model="a100") == "abc@a100"
