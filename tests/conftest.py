import os
import shutil
import sys
from contextlib import ExitStack

import pytest
from clusters import Cluster, ExistingCluster, with_fast_scheduling

from snakemake_executor_plugin_gpuslurm.discovery.load import load_site
from snakemake_executor_plugin_gpuslurm.sandbox.layout import Layout, build_layout

pytest_plugins = ["tools"]

CLUSTER_CACHE_SIZE = 4
CLIENTS = [
    "sacct",
    "sacctmgr",
    "salloc",
    "sbatch",
    "scancel",
    "scontrol",
    "sinfo",
    "squeue",
    "srun",
    "sshare",
]
REAL_CLIENTS = {shutil.which(name) for name in CLIENTS} - {None}
ORIGINAL_ENV = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption(
        "--existing-cluster",
        action="store_true",
        help="run only the tests marked `anywhere`, on the Slurm that is configured here",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: excluded from `make test`")
    config.addinivalue_line("markers", "anywhere: passes on any Slurm cluster, through `any_cluster`")
    config.addinivalue_line("markers", "slurm: starts a cluster, so `make check` omits it")
    config.stash[ORIGINAL_ENV] = dict(os.environ)
    basetemp = config.getoption("basetemp")
    if not config.getoption("existing_cluster"):
        sys.addaudithook(reject_unconfigured_clients)
    elif not basetemp or (os.path.isdir(basetemp) and os.listdir(basetemp)):  # pytest would empty it.
        raise pytest.UsageError("--existing-cluster needs --basetemp: a new directory that the nodes share")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker("slurm")
    if config.getoption("existing_cluster"):
        items[:] = [item for item in items if item.get_closest_marker("anywhere")]


def reject_unconfigured_clients(event, args):
    """Raise RuntimeError for a client without SLURM_CONF, which would use the host's cluster or DNS."""
    if event == "subprocess.Popen":
        program, _, _, env = args
        env = os.environ if env is None else env
        is_real_client = shutil.which(os.fsdecode(program), path=env.get("PATH", os.defpath)) in REAL_CLIENTS
        if is_real_client and not env.get("SLURM_CONF"):
            raise RuntimeError(f"{program} would run with no SLURM_CONF; use the `cluster` fixture")


@pytest.fixture(autouse=True, scope="session")
def isolate_slurm_clients(tmp_path_factory):
    """Point SLURM_CONF at an empty file, so that clients outside a sandbox exit immediately."""
    conf = tmp_path_factory.mktemp("no-slurm") / "slurm.conf"
    conf.touch()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("SLURM_", "SNAKEMAKE_")):
                patch.delenv(name)
        patch.setenv("SLURM_CONF", str(conf))
        yield


@pytest.fixture(scope="session")
def cluster_cache():
    cache = {}
    yield cache
    for instance in cache.values():
        instance.__exit__()


@pytest.fixture
def cluster(cluster_cache):
    """`cluster(spec)` returns a running `Cluster`, for a bundled site's name, a `Site` or a `Layout`.

    A cluster requested by name has SNAKEMAKE_GPUSLURM_SITE set, and is cached for later tests: a test may
    leave jobs on it, but no other change.
    """

    def start_cluster(spec):
        if not isinstance(spec, str):
            layout = spec if isinstance(spec, Layout) else build_layout(spec)
            return test_stack.enter_context(Cluster(with_fast_scheduling(layout)))
        instance = cluster_cache.pop(spec, None)
        instance = instance or Cluster(with_fast_scheduling(build_layout(load_site(spec))), spec).__enter__()
        cluster_cache[spec] = instance
        test_stack.callback(instance.cancel_all_jobs)
        return instance

    with ExitStack() as test_stack:
        yield start_cluster
    for name in list(cluster_cache)[:-CLUSTER_CACHE_SIZE]:
        cluster_cache.pop(name).__exit__()


@pytest.fixture
def any_cluster(request, cluster, tmp_path):
    """A sandbox, or under --existing-cluster the configured one. Jobs must run in `tmp_path`."""
    if request.config.getoption("existing_cluster"):
        existing = ExistingCluster(request.config.stash[ORIGINAL_ENV])
        request.addfinalizer(lambda: existing.cancel_jobs_in(tmp_path))
        return existing
    return cluster("platform-r")
