import subprocess

import psutil
import pytest
from clusters import wait_until

from snakemake_executor_plugin_gpuslurm.errors import UserError
from snakemake_executor_plugin_gpuslurm.model.site import Site
from snakemake_executor_plugin_gpuslurm.sandbox.layout import Layout, Nodes

TWO_CLUSTERS = Site.model_validate(
    {
        "gpu_type": "never",
        "omit": ["--mem"],
        "account": "physics@cpu",
        "cards": {"v100": {"per_node": 4}, "h100": {}, "a100": {}},
        "routes": {
            "v100": {"cards": "v100", "cluster": "east", "account_suffix": "@v100"},
            "h100": {"cards": "h100", "cluster": "east", "constraint": "gpu&h100"},
            "a100": {
                "cards": "a100",
                "cluster": "west",
                "partition": "big",
                "qos": "t3",
                "max_runtime": "1h",
            },
            "cpu": {"account_suffix": "@cpu"},
        },
    }
)


def get_node_and_devices(slurm, *flags):
    return slurm.check_output("srun", *flags, "sh", "-c", "echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES")


def test_a_site_with_accounts_and_two_clusters(cluster):
    slurm = cluster(TWO_CLUSTERS)
    assert get_node_and_devices(slurm, "--gres=gpu:2", "--account=physics@v100").endswith(" 0,1")
    assert get_node_and_devices(slurm, "--gres=gpu:1").startswith("v100-")
    assert get_node_and_devices(slurm, "--gres=gpu:1", "--constraint=gpu&h100").startswith("h100-")
    for invalid_flags in (["--gres=gpu:v100:1"], ["--gres=gpu:5"], ["--mem-per-cpu=1G"], ["--account=other"]):
        assert slurm.run("sbatch", "--test-only", "--nodes=1", *invalid_flags, "--wrap=true").returncode, (
            invalid_flags
        )

    west = ["sbatch", "--parsable", "--clusters=west", "--qos=t3", "--gres=gpu:1", "-o/dev/null"]
    assert "QOS" in slurm.run(*west[:3], "--qos=none", "--wrap=true").stderr.upper()
    assert slurm.run(*west, "--time=61", "--wrap=true").returncode
    job, name = slurm.check_output(*west, "--time=60", "--wrap=sleep 60").split(";")
    assert name == "west"
    wait_until(lambda: "a100-" in slurm.check_output("squeue", "--clusters=west", "-ho%N"))
    slurm.check_output("scancel", "--clusters=west", job)
    wait_until(lambda: "a100-" not in slurm.check_output("squeue", "--clusters=west", "-ho%N"))

    processes = [p for p in psutil.Process().children(recursive=True) if has_cwd_under(p, slurm.root)]
    assert {"munged", "mariadbd", "slurmdbd", "slurmctld", "slurmd"} <= {p.name() for p in processes}
    listening = {
        (p.name(), s.laddr.ip) for p in processes for s in p.net_connections() if s.status == "LISTEN"
    }
    assert listening == {(name, "127.0.0.1") for name in ("slurmdbd", "slurmctld", "slurmd")}
    assert slurm.root.stat().st_mode & 0o077 == 0


def has_cwd_under(process, directory):
    try:
        return process.cwd().startswith(str(directory)) and process.name() != "slurmstepd"
    except psutil.Error:
        return False


def test_gpu_memory_and_classes(cluster):
    slurm = cluster("euler")
    assert get_node_and_devices(slurm, "--gpus=1", "--gres=gpumem:41g").startswith("a100_80gb-")
    assert len(set(get_node_and_devices(slurm, "--nodes=2", "--gpus-per-node=v100:8").splitlines())) == 2
    assert slurm.run("sbatch", "--test-only", "--gpus=gpupr:2", "--wrap=true").returncode == 0
    assert "does not accept --mem" in slurm.run("sbatch", "--mem=1G", "--wrap=true").stderr


def test_required_gpu_type(cluster):
    slurm = cluster("monarch")
    assert get_node_and_devices(slurm, "-pgpu", "--gres=gpu:A40:1").startswith("A40-")
    for flag in ("--gres=gpu", "--gres=gpu:2", "--gpus=1", "--gpus-per-node=1"):
        assert "requires a GPU type" in slurm.run("sbatch", "-pgpu", flag, "--wrap=true").stderr


def test_modules_load_in_jobs(cluster):
    files = {"own/1": 'setenv("OWN", "lua")', "other/1": "#%Module\nsetenv OTHER tcl"}
    slurm = cluster(Layout(modules=["cuda", "cuda/12.2", "open-mpi"], module_files=files))
    script = "module load cuda open-mpi own other; echo $SANDBOX_MODULE_{CUDA,OPEN_MPI} $OWN $OTHER"
    assert slurm.check_output("srun", "bash", "-c", script) == "12.2 default lua tcl"


def test_the_controller_keeps_its_queue_across_a_restart(cluster):
    slurm = cluster(Layout(conf=["MessageTimeout=1"]))
    job = slurm.check_output("sbatch", "--parsable", "--hold", "--wrap=true")
    slurm.stop_controller()
    assert "DOWN" in slurm.run("scontrol", "ping").stdout
    slurm.start_controller()
    assert slurm.check_output("squeue", "-ho%i") == job
    slurm.cancel_all_jobs()
    assert slurm.check_output("squeue", "-h") == ""


def test_a_daemon_that_does_not_start_shows_its_log(cluster):
    with pytest.raises(UserError, match=r"(?s)slurmctld-sandbox did not start.*Nonsense"):
        cluster(Layout(nodes=[Nodes("cpu")], conf=["Nonsense=1"]))


def test_clients_cannot_reach_an_external_cluster():
    assert "configuration file" in subprocess.run(["sinfo"], capture_output=True, text=True).stderr
    with pytest.raises(RuntimeError, match="no SLURM_CONF"):
        subprocess.run(["sinfo", "--version"], env={"PATH": "/usr/bin"})
