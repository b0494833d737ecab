import json
import os
import subprocess
import sys
import time

import pytest

from snakemake_executor_plugin_gpuslurm.dispatch.recovery import RunRecovery
from snakemake_executor_plugin_gpuslurm.protocol import lease as lease_module
from snakemake_executor_plugin_gpuslurm.protocol.lease import Lease, LeaseLost
from snakemake_executor_plugin_gpuslurm.protocol.spool import Spool
from snakemake_executor_plugin_gpuslurm.slurm.backend import SlurmBackend


def edit_lease(directory, heartbeat_age, **changes):
    path = directory / "lease"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    os.utime(path, (time.time() - heartbeat_age,) * 2)


@pytest.mark.parametrize(
    ("changes", "heartbeat_age", "is_held"),
    [
        pytest.param({}, 9000, True, id="suspended on this host"),
        pytest.param({"start_time": "1"}, 0, False, id="pid reused"),
        pytest.param({"host": "login2", "pid": 0}, 100, True, id="on another host"),
        pytest.param({"namespace": "other", "pid": 0}, 100, True, id="in a container"),
        pytest.param({"host": "login2"}, 130, False, id="expired"),
    ],
)
def test_a_spool_is_removed_only_on_proof_that_its_run_is_dead(tmp_path, changes, heartbeat_age, is_held):
    (spool := Spool(tmp_path / "run")).create()
    edit_lease(spool.root, heartbeat_age, **changes)
    RunRecovery(Spool(tmp_path / "next"), [spool], SlurmBackend(), print).remove_finished_runs()
    assert spool.root.exists() == is_held


def test_a_process_that_has_exited_holds_no_lease_even_before_it_is_reaped(tmp_path):
    code = f"import pathlib, {lease_module.__name__} as m; m.Lease(pathlib.Path({str(tmp_path)!r})).acquire()"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        assert Lease(tmp_path).take_over(print)


def test_a_spool_without_a_lease_is_not_taken_over(tmp_path):
    assert not Lease(tmp_path).take_over(print)


def test_a_takeover_waits_for_the_lease_to_expire_and_fences_its_owner(tmp_path):
    (owner := Lease(tmp_path)).acquire()
    edit_lease(tmp_path, lease_module.LEASE_SECONDS - 1.5, host="login2")
    messages = []
    assert Lease(tmp_path).take_over(messages.append)
    assert "A run on login2" in messages[0]
    with pytest.raises(LeaseLost):
        owner.renew()
