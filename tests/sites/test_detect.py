import pytest
from live import LiveSite

from snakemake_executor_plugin_gpuslurm.errors import UserError
from snakemake_executor_plugin_gpuslurm.sandbox.layout import Layout, Nodes
from snakemake_executor_plugin_gpuslurm.sites import detect
from snakemake_executor_plugin_gpuslurm.sites.detect import detect_site


@pytest.fixture
def set_host_name(monkeypatch):
    monkeypatch.delenv("CC_CLUSTER", raising=False)
    return lambda name: monkeypatch.setattr(detect, "list_host_names", lambda: [name])


def test_host_name_matches_in_any_case(set_host_name):
    set_host_name("EU-Login-07")
    assert detect_site("cluster") == ("euler", "the host name EU-Login-07")


def test_environment_variable_matches(set_host_name, monkeypatch):
    set_host_name("login1")
    monkeypatch.setenv("CC_CLUSTER", "fir")
    assert detect_site("cluster") == ("fir", "CC_CLUSTER=fir")


@pytest.mark.parametrize("name", ["login1", "login.hpc.ncsu.edu.example.org", "not-eu-login-1"])
def test_similar_host_name_does_not_match(set_host_name, name):
    set_host_name(name)
    assert detect_site("linux") is None


def test_two_matches_raise_user_error(set_host_name, monkeypatch):
    set_host_name("login01.hpc.ncsu.edu")
    monkeypatch.setenv("CC_CLUSTER", "fir")
    with pytest.raises(UserError, match=r"fir \(by CC_CLUSTER=fir\) and hazel .*--gpuslurm-site"):
        detect_site("cluster")


def test_detected_site_must_match_the_cluster(cluster, set_host_name, monkeypatch):
    sandbox = cluster(Layout(nodes=[Nodes("gpu", gres="gpu:rtx_4090:4")]))
    set_host_name("eu-login-07")
    assert (
        LiveSite(sandbox, monkeypatch).resolution.description
        == "Site euler, recognised by the host name eu-login-07."
    )
    set_host_name("login01.hpc.ncsu.edu")
    live = LiveSite(sandbox, monkeypatch)
    assert "discovered from Slurm since hazel matches" in live.resolution.description
    assert live.find_reachable_nodes(gpus=1) == {"gpu"}
