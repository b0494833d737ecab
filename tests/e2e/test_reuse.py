"""Jobs that share allocations, under --gpuslurm-reuse."""

from functools import partial
from importlib.metadata import version

import psutil
import pytest
from workflows import make_fan_out_snakefile, make_single_rule_snakefile

from snakemake_executor_plugin_gpuslurm.sandbox.layout import Nodes

ONE_GPU = [Nodes("gpu", gres="gpu:a100:1")]
CHAIN = """
    rule all:
        input: "4"
    rule step:
        input: lambda wildcards: [str(int(wildcards.n) - 1)] * (wildcards.n != "1")
        output: "{n,[0-9]}"
        resources: RESOURCES
        shell: "touch {output}"
"""


@pytest.fixture
def make_workflow(make_workflow):
    return partial(make_workflow, options=["--gpuslurm-reuse"])


def list_allocation_ids(workflow):
    return {record["slurm_job"] for record in workflow.read_usage_records()}


def list_time_limits(workflow):
    return {
        flag for call in workflow.list_calls("sbatch") for flag in call.split() if flag.startswith("--time=")
    }


@pytest.mark.parametrize("resources", ["gpus=1, runtime=10", "gpus=1"])
def test_a_chain_runs_in_a_shared_allocation(cluster, make_workflow, resources):
    workflow = make_workflow(cluster("platform-r"), CHAIN.replace("RESOURCES", resources))
    workflow.run("--scheduler", "greedy")
    assert len(list_allocation_ids(workflow)) < 4


def test_a_chain_shares_although_its_memory_depends_on_its_inputs(cluster, make_workflow):
    workflow = make_workflow(cluster("platform-r"), CHAIN.replace("RESOURCES", "gpus=1"))
    workflow.run("--scheduler", "greedy", "--default-resources", "runtime=10")
    assert {record["mem"] for record in workflow.read_usage_records()} == {1000}
    assert len(list_allocation_ids(workflow)) < 4


def test_a_fan_out_is_one_array_whose_surplus_allocations_are_cancelled(start_small_cluster, make_workflow):
    workflow = make_workflow(start_small_cluster(), make_fan_out_snakefile(20, shell="touch {output}"))
    workflow.run()
    assert len(list_allocation_ids(workflow)) <= 4
    assert (len(workflow.list_calls("sbatch")), list_time_limits(workflow)) == (1, {"--time=60"})
    assert len(list(workflow.directory.glob(".snakemake/gpuslurm/logs/work/*"))) == 20
    assert not workflow.query_jobs("PENDING")


def test_a_single_job_requests_its_runtime_without_padding(cluster, make_workflow):
    workflow = make_workflow(cluster("platform-r"), make_single_rule_snakefile(shell="touch {output}"))
    workflow.run()
    assert list_time_limits(workflow) == {"--time=10"}


@pytest.mark.parametrize(
    ("resources", "arguments", "partition"),
    [
        pytest.param("runtime=10, reuse_allocation=True", ["--gpuslurm-no-reuse"], "", id="setting"),
        pytest.param("runtime=10, reuse_allocation=False", [], "", id="resource"),
        pytest.param("runtime=10, signal_before=2", [], "", id="requests a signal"),
        pytest.param("runtime=10", [], "MaxTime=10", id="runtime at the time limit"),
        pytest.param("mem_mb=100", [], "DefaultTime=60", id="no runtime"),
    ],
)
def test_jobs_that_never_share(start_small_cluster, make_workflow, resources, arguments, partition):
    cluster = start_small_cluster(nodes=ONE_GPU, partitions={"main": f"Default=YES {partition}"})
    workflow = make_workflow(cluster, make_fan_out_snakefile(2, f"gpus=1, {resources}", "touch {output}"))
    assert "waited longer" not in workflow.run(*arguments)
    assert len(list_allocation_ids(workflow)) == 2
    assert list_time_limits(workflow) <= {"--time=10"}


def test_jobs_of_one_allocation_share_no_files_processes_or_variables(
    start_small_cluster, make_workflow, tmp_path
):
    (scratch := tmp_path / "scratch").mkdir()
    (prolog := tmp_path / "prolog").write_text(f"#!/bin/sh\necho export SLURM_TMPDIR={scratch}\n")
    prolog.chmod(0o755)
    shell = (
        "ls -A $TMPDIR $SLURM_TMPDIR | grep -c marker > {output} || true; "
        "touch $TMPDIR/marker $SLURM_TMPDIR/marker; "
        "for pid in $(cat daemons); do [ ! -e /proc/$pid ]; done; echo $TMPDIR $MARKER >> directories; "
        "(setsid sleep 300 & echo $! >> daemons)"
    )
    append_marker = "\n        os.environ['MARKER'] = os.environ.get('MARKER', '') + 'x'"
    workflow = make_workflow(
        start_small_cluster(nodes=ONE_GPU, conf=[f"TaskProlog={prolog}"]),
        append_marker + make_fan_out_snakefile(3, shell=shell),
    )
    (workflow.directory / "daemons").touch()
    workflow.run()
    assert len(list_allocation_ids(workflow)) == 1
    assert {workflow.read_text(f"out/{i}") for i in range(3)} == {"0"}
    directories, markers = zip(*map(str.split, workflow.read_lines("directories")), strict=True)
    assert (len(set(directories)), set(markers)) == (3, {"xx"})
    assert not any(psutil.pid_exists(int(pid)) for pid in workflow.read_lines("daemons"))
    assert not list(scratch.iterdir())


def test_a_job_observes_the_exit_of_its_daemon(cluster, make_workflow):
    shell = (
        "(setsid sleep 0.2 & echo $! > pid); while kill -0 $(cat pid); do sleep 0.1; done; echo exited > out"
    )
    workflow = make_workflow(cluster("platform-r"), make_single_rule_snakefile(shell=shell))
    workflow.run()
    assert workflow.read_text("out") == "exited"


def test_a_failure_ends_the_allocation(start_small_cluster, make_workflow):
    workflow = make_workflow(
        start_small_cluster(nodes=ONE_GPU),
        make_fan_out_snakefile(3, shell="[ {wildcards.i} != 1 ] && touch {output}"),
    )
    workflow.run("--keep-going", "--retries", 1, status=1)
    records = sorted(workflow.read_usage_records(), key=lambda record: record["started"])
    failures = [index for index, record in enumerate(records) if record["outcome"] == "failed"]
    assert len(failures) == 2
    for index in failures:
        assert records[index]["slurm_job"] not in {later["slurm_job"] for later in records[index + 1 :]}


@pytest.mark.parametrize(("last_keyword", "is_stopped"), [("rule", True), ("checkpoint", False)])
def test_an_idle_worker_releases_its_gpu(start_small_cluster, make_workflow, last_keyword, is_stopped):
    """It waits for idle_timeout only while a checkpoint may add jobs, and is otherwise stopped."""
    last_rule = f"""
        localrules: last
        {last_keyword} last:
            input: expand("out/{{i}}", i=range(2))
            output: touch("last")
            shell: "WAIT"
    """
    workflow = make_workflow(
        start_small_cluster(), last_rule + make_fan_out_snakefile(2, shell="touch {output}")
    ).start()
    workflow.wait_until_started()
    workflow.wait_until(lambda: not workflow.query_jobs())
    assert any(workflow.list_spools()[0].glob("open/*.stop")) == is_stopped
    workflow.release_jobs()
    workflow.wait()


def make_chain_snakefile(*kinds):
    """Return a chain with one rule for each of kinds. The penultimate rule waits for release_jobs()."""
    return "".join(
        f"""
        rule step{n}:
            input: {[str(n - 1)] * (n > 0)}
            output: touch("{n}")
            localrule: {kind == "local"}
            resources: gpus={int(kind == "gpu")}, runtime=10
            shell: "{"WAIT" if n == len(kinds) - 2 else "true"}"
        """
        for n, kind in reversed(list(enumerate(kinds)))
    )


@pytest.mark.parametrize(
    ("intermediate_kinds", "is_stopped"),
    [(["cpu"], False), (["local", "local", "cpu"], False), (["cpu", "cpu"], True)],
)
def test_a_worker_waits_only_for_lookahead_tasks(
    start_small_cluster, make_workflow, intermediate_kinds, is_stopped
):
    workflow = make_workflow(
        start_small_cluster(), make_chain_snakefile("gpu", *intermediate_kinds, "gpu")
    ).start("--scheduler", "greedy")
    workflow.wait_until_started()
    assert any(workflow.list_spools()[0].glob("open/*-0_0.stop")) == is_stopped
    workflow.release_jobs()
    workflow.wait()


def test_a_worker_waits_for_ready_jobs_that_the_job_limit_delays(start_small_cluster, make_workflow):
    workflow = make_workflow(start_small_cluster(), make_fan_out_snakefile(6, shell="touch {output}"))
    workflow.run("-j", 1, "--scheduler", "greedy")
    assert len(list_allocation_ids(workflow)) < 4


def test_later_jobs_of_an_allocation_read_the_workflow_as_the_first_did(start_small_cluster, make_workflow):
    main = """
        import sqlalchemy
        include: "rules.smk"
        rule all:
            default_target: True
            input: "3"
    """
    workflow = make_workflow(start_small_cluster(nodes=ONE_GPU), main)
    (workflow.directory / "rules.smk").write_text(
        "rule step:\n"
        "    input: lambda wildcards: [str(int(wildcards.n) - 1)] * (wildcards.n != '1')\n"
        "    output: '{n,[0-9]}'\n"
        "    params: lambda wildcards: 1 / 0 if wildcards.n == '3' and 'SLURM_JOBID' in os.environ else 0\n"
        "    resources: gpus=1, runtime=10\n"
        "    shell: 'echo {sqlalchemy.__version__} > {output}'\n"
    )
    workflow.start("--scheduler", "greedy").process.wait()
    assert workflow.read_text("1") == workflow.read_text("2") == version("sqlalchemy")
    assert len(list_allocation_ids(workflow)) < 3
    (log,) = workflow.directory.glob(".snakemake/gpuslurm/logs/step/3.*")
    assert 'rules.smk", line 4, in <lambda>' in log.read_text()


@pytest.mark.parametrize("queue", ["slurm_partition='main'", "qos='short'"])
def test_a_chain_shares_under_a_named_partition_or_qos(start_small_cluster, make_workflow, queue):
    limits = ["add qos short MaxWall=30 Flags=DenyOnLimit", "modify user $USER set qos+=short"]
    cluster = start_small_cluster(accounting=True, sacctmgr=limits)
    workflow = make_workflow(cluster, CHAIN.replace("RESOURCES", f"gpus=1, runtime=10, {queue}"))
    workflow.run("--scheduler", "greedy")
    assert len(list_allocation_ids(workflow)) == 1


def test_rules_of_different_sizes_share_one_allocation_and_each_sees_its_own_size(cluster, make_workflow):
    sizes = [(1, 500, 5), (4, 1000, 20), (2, 2000, 10)]
    snakefile = "".join(
        f"""
        rule step{index}:
            input: {[str(index - 1)] * (index > 0)}
            output: "{index}"
            threads: {threads}
            resources: gpus=1, mem_mb={mem}, runtime={runtime}
            shell: "echo $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE > {{output}}"
        """
        for index, (threads, mem, runtime) in reversed(list(enumerate(sizes)))
    )
    workflow = make_workflow(cluster("platform-r"), snakefile)
    output = workflow.run("--scheduler", "greedy")
    assert len(workflow.list_calls("sbatch")) == 1
    assert "--cpus-per-task=4 --mem=2000M --time=60" in output
    assert [workflow.read_text(str(index)) for index in range(3)] == ["1 500", "4 1000", "2 2000"]
    assert [
        (record["threads"], record["mem"], record["runtime"]) for record in workflow.read_usage_records()
    ] == sizes


def test_a_longer_time_limit_does_not_delay_the_start_before_maintenance(start_small_cluster, make_workflow):
    cluster = start_small_cluster(nodes=ONE_GPU)
    window = ["StartTime=now+20minutes", "Duration=60", "Users=nobody", "Nodes=ALL", "Flags=MAINT"]
    cluster.check_output("scontrol", "create", "reservation", *window)
    workflow = make_workflow(cluster, make_fan_out_snakefile(6, shell="RECORD"))
    workflow.run()
    assert "--time=60" in list_time_limits(workflow)
    assert "00:10:00" < workflow.read_variables("out/0")["TimeLimit"] <= "00:20:00"


def test_a_job_follows_one_that_ran_for_long(cluster, make_workflow):
    """After 50 quiet seconds, an unshared run lists its spool less often than a worker's idle timeout."""
    snakefile = CHAIN.replace("RESOURCES", "gpus=1, runtime=10").replace(
        "touch", "[ {output} != 1 ] || sleep 52; touch"
    )
    workflow = make_workflow(cluster("platform-r"), snakefile)
    workflow.run("--scheduler", "greedy", "--gpuslurm-queue-interval", 600)
    assert len(list_allocation_ids(workflow)) == 1
