import errno
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from snakemake_executor_plugin_gpuslurm.protocol.messages import Claim, Target, TaskSpec
from snakemake_executor_plugin_gpuslurm.protocol.spool import Spool, read_task_spec

SPEC = TaskSpec(
    [Target("fold", {"x": "a\n'b' \udcff"}, 1)], ["--force"], [], ["/out"], [], "f", "/log", "/", 90
)


@pytest.fixture
def spool(tmp_path):
    (spool := Spool(tmp_path / "run")).create()
    return spool


def make_claim(task_id, allocation_id="run-0_0"):
    return Claim(task_id, allocation_id, 0, 1, "7", "node-1")


def test_each_task_has_one_owner_among_the_workers_and_the_controller(spool):
    for task_id in range(200):
        spool.publish_task("queue", task_id, SPEC)

    def take_tasks(owner):
        if owner == "controller":
            return [task_id for task_id in range(200) if spool.withdraw_task("queue", task_id)]
        return [task_id for task_id in range(200) if spool.claim_task("queue", make_claim(task_id, owner))]

    with ThreadPoolExecutor() as pool:
        taken = pool.map(take_tasks, ["a", "b", "c", "controller"])
    assert sorted(task_id for task_ids in taken for task_id in task_ids) == list(range(200))


@pytest.mark.parametrize("code", [errno.ENOENT, errno.ESTALE])
def test_a_rename_that_succeeds_and_reports_failure_counts_as_success(spool, monkeypatch, code):
    def rename_and_fail(source, target):
        os.replace(source, target)
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "rename", rename_and_fail)
    spool.publish_task("queue", 1, SPEC)
    assert spool.claim_task("queue", make_claim(1))
    assert not spool.claim_task("queue", make_claim(1, "other"))
    assert spool.list_claims() == [make_claim(1)]
    assert read_task_spec(spool.get_claim_path(make_claim(1))) == SPEC


def test_a_task_that_is_claimed_while_its_publication_is_retried_is_published_once(spool, monkeypatch):
    def rename_claim_and_fail(source, target):
        os.replace(source, target)
        os.replace(target, spool.get_claim_path(make_claim(1)))
        raise OSError(errno.ESTALE, "Stale file handle")

    monkeypatch.setattr(os, "rename", rename_claim_and_fail)
    spool.publish_task("queue", 1, SPEC)
    assert (spool.list_open_tasks("queue"), spool.list_claims()) == ([], [make_claim(1)])


def test_the_controller_cannot_fail_a_task_that_has_just_succeeded(spool):
    spool.publish_task("queue", 1, SPEC)
    spool.claim_task("queue", make_claim(1))
    assert spool.update_claim(make_claim(1), make_claim(1)._replace(state="0"))
    assert not spool.withdraw_task("queue", 1, make_claim(1))


def test_a_closed_spool_accepts_no_claim_and_no_task(spool):
    spool.publish_task("queue", 1, SPEC)
    spool.close()
    assert not spool.claim_task("queue", make_claim(1))
    with pytest.raises(FileNotFoundError):
        spool.publish_task("queue", 2, SPEC)


def test_claims_survive_their_names_and_sort_in_the_order_of_their_renames():
    renames = [(0, "running"), (0, "signalled"), (0, "1"), (1, "running"), (1, "0"), (1, "stale")]
    claims = [make_claim(3)._replace(restart_count=count, state=state) for count, state in renames]
    names = random.Random(0).sample([claim.name for claim in claims], len(claims))
    assert sorted(map(Claim.parse, names), key=lambda claim: claim.progress) == claims
