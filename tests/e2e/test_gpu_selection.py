"""A job runs on the first compatible GPU type that is free."""

import pytest
from clusters import wait_until
from workflows import make_fan_out_snakefile, make_single_rule_snakefile

from snakemake_executor_plugin_gpuslurm.sandbox.layout import Nodes


def occupy_gpus(cluster, gpu_type):
    """Allocate every device of gpu_type, and return the ids of the jobs that hold them."""
    nodes = dict(line.split() for line in cluster.check_output("sinfo", "-hNo", "%N %G").splitlines())
    flags = ["--parsable", "--partition=gpu", "--output=/dev/null", "--wrap=sleep 300"]
    blockers = [
        cluster.check_output("sbatch", *flags, f"--nodelist={node}", f"--gres={gres}")
        for node, gres in nodes.items()
        if f":{gpu_type}:" in gres
    ]
    wait_until(lambda: not cluster.check_output("squeue", "--noheader", "--states=PENDING"))
    return blockers


@pytest.fixture
def busy_hazel(cluster):
    hazel = cluster("hazel")
    blockers = {gpu_type: occupy_gpus(hazel, gpu_type) for gpu_type in ("a100", "l40", "l40s", "h100")}
    return hazel, blockers


def test_a_job_is_submitted_only_to_the_free_gpu_type(busy_hazel, make_workflow):
    workflow = make_workflow(
        busy_hazel[0], make_single_rule_snakefile('gpumem="40GB", runtime=30', "touch {output}")
    )
    workflow.run()
    [call] = workflow.list_calls("sbatch")
    assert "--gres=gpu:h200:1" in call


def test_a_pending_job_moves_to_a_gpu_type_that_becomes_free(busy_hazel, make_workflow):
    hazel, blockers = busy_hazel
    occupy_gpus(hazel, "h200")
    workflow = make_workflow(
        hazel, make_single_rule_snakefile('gpumem="40GB", runtime=30', "echo $SLURMD_NODENAME > out; WAIT")
    ).start()
    workflow.wait_for_message("goes to Slurm job")
    hazel.check_output("scancel", *blockers["h100"])
    workflow.wait_until_started()
    workflow.wait_until(lambda: not workflow.query_jobs("PENDING"))
    workflow.release_jobs()
    workflow.wait()
    assert workflow.read_text("out").startswith("h100")
    assert (len(workflow.list_calls("sbatch")), len(workflow.read_lines("starts"))) == (2, 1)


def test_a_batch_spreads_over_the_compatible_gpu_types_smallest_first(
    start_small_cluster, make_workflow, tmp_path
):
    nodes = [Nodes(gpu_type, gres=f"gpu:{gpu_type}:2") for gpu_type in ("t4", "a100", "l40s", "h100")]
    (site := tmp_path / "site.yaml").write_text("extends: discovered\ngpu_type: required")
    workflow = make_workflow(
        start_small_cluster(nodes=nodes),
        make_fan_out_snakefile(5, 'gpumem="20GB"', "echo $SLURMD_NODENAME > {output}; WAIT"),
    )
    workflow.start("--gpuslurm-site", site).wait_until_started(5)
    workflow.release_jobs()
    workflow.wait()
    assert (
        sorted(workflow.read_text(f"out/{i}") for i in range(5))
        == ["a100-1"] * 2 + ["h100-1"] + ["l40s-1"] * 2
    )


@pytest.mark.parametrize("command", [["scancel"], ["scontrol", "hold"]], ids=["cancelled", "held"])
def test_a_job_that_is_queued_twice_does_not_run_once_the_user_stops_either(
    start_small_cluster, make_workflow, tmp_path, command
):
    cluster = start_small_cluster(
        nodes=[
            Nodes(gpu_type, gres=f"gpu:{gpu_type}:1", partitions=["gpu"]) for gpu_type in ("a100", "h100")
        ],
        partitions={"gpu": "Default=YES"},
    )
    blockers = {gpu_type: occupy_gpus(cluster, gpu_type) for gpu_type in ("a100", "h100")}
    (site := tmp_path / "site.yaml").write_text("extends: discovered\ngpu_type: required")
    workflow = make_workflow(cluster, make_single_rule_snakefile())
    # The second submission is held until the test releases it.
    workflow.install_shim("sbatch", '[[ "$*" != *h100* ]] || exec $real --hold "$@"')
    workflow.start("--gpuslurm-site", site).wait_for_message("goes to Slurm job")
    [first] = workflow.query_jobs("PENDING")
    cluster.check_output("scancel", *blockers["h100"])
    workflow.wait_until(lambda: len(list(workflow.list_spools()[0].glob("assignments/*"))) == 2)
    [second] = set(workflow.query_jobs("PENDING")) - {first}
    with workflow.suspend_controller():
        cluster.check_output(*command, first)
        cluster.check_output("scontrol", "release", second)
        wait_until(lambda: second in workflow.query_jobs("COMPLETED"))
    assert not workflow.read_lines("starts")
    if command == ["scancel"]:
        assert "it was cancelled" in workflow.wait(1)
    else:
        cluster.check_output("scontrol", "release", first)
        cluster.check_output("scancel", *blockers["a100"])
        workflow.release_jobs()
        workflow.wait()
