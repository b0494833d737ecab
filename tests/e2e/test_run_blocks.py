"""A `run:` block behaves in a fork of the worker as it would in a new interpreter."""

import textwrap

import pytest

from snakemake_executor_plugin_gpuslurm.sandbox.layout import Nodes


@pytest.fixture
def run_block_twice(start_small_cluster, make_workflow):
    """Return a function that runs a block for two outputs, after a shell job in the same allocation."""

    def run_block(block, preamble="", env=None):
        snakefile = f"""{preamble}
rule all:
    input: "a.out", "b.out"
rule first:
    output: "first"
    resources: runtime=10
    shell: "touch {{output}}"
rule block:
    input: "first"
    output: "{{name}}.out"
    resources: runtime=10
    run:
{textwrap.indent(textwrap.dedent(block).strip(), " " * 8)}
"""
        workflow = make_workflow(start_small_cluster(nodes=[Nodes("cpu", cpus=1)]), snakefile)
        workflow.run("--scheduler", "greedy", "--gpuslurm-reuse", env=env)
        assert len({record["slurm_job"] for record in workflow.read_usage_records()}) == 1
        return workflow

    return run_block


def test_a_block_is_forked_and_inherits_no_state_from_the_previous_one(run_block_twice):
    workflow = run_block_twice("""
        forked = Path("/proc/self/cmdline").read_text() == Path(f"/proc/{os.getppid()}/cmdline").read_text()
        Path(output[0]).write_text(f"{forked} {hasattr(sys, 'marker')}")
        sys.marker = True
    """)
    assert workflow.read_text("a.out") == workflow.read_text("b.out") == "True False"


def test_buffers_are_flushed_and_threads_and_exit_handlers_finish(run_block_twice):
    block = """
        Path(output[0]).touch()
        journal.write("python\\n")
        libc = ctypes.CDLL(None)
        libc.fopen.restype = ctypes.c_void_p
        libc.fputs(b"c\\n", ctypes.c_void_p(libc.fopen(b"journal", b"a")))
        def append_line(label):
            with open("journal", "a") as file:
                print(label, os.path.isdir(os.environ["TMPDIR"]), file=file)
        threading.Timer(0.5, append_line, ["thread"]).start()
        atexit.register(append_line, "atexit")
    """
    workflow = run_block_twice(
        block, preamble="import atexit, ctypes, threading\njournal = open('journal', 'a')"
    )
    assert sorted(workflow.read_lines("journal")) == sorted(["python", "c", "thread True", "atexit True"] * 2)


def test_each_block_has_a_different_random_seed(run_block_twice, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import numpy.random")  # As the official plugin does.
    block = """
        import numpy, random
        Path(output[0]).write_text(f"{random.random()} {numpy.random.random()}")
    """
    workflow = run_block_twice(block, env={"PYTHONPATH": str(tmp_path)})
    assert len({*workflow.read_text("a.out").split(), *workflow.read_text("b.out").split()}) == 4


def test_a_block_can_use_lazily_imported_snakemake_modules(run_block_twice):
    workflow = run_block_twice("""
        from snakemake.workflow import DbPersistence
        from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry
        found = DbPersistence, ExecutorPluginRegistry().is_installed("gpuslurm")
        Path(output[0]).write_text(str(all(found)))
    """)
    assert workflow.read_text("a.out") == workflow.read_text("b.out") == "True"


@pytest.mark.parametrize("resources", ["gpus=0", "gpus=1"], ids=["forked", "new interpreter"])
def test_a_block_can_terminate_a_multiprocessing_pool(cluster, make_workflow, resources):
    snakefile = f"""
        import multiprocessing, time
        rule block:
            output: "out"
            resources: {resources}
            run:
                with multiprocessing.get_context("fork").Pool(2) as pool:
                    pool.apply_async(time.sleep, [500])
                    Path(output[0]).write_text(str(pool.apply(abs, [-1])))
    """
    workflow = make_workflow(cluster("platform-r"), snakefile)
    workflow.run()
    assert workflow.read_text("out") == "1"


@pytest.mark.parametrize(("code", "status"), [(None, 0), (0, 0), (3, 1), ("no reads left", 1)])
def test_sys_exit_ends_the_job(cluster, make_workflow, code, status):
    snakefile = f"""
        rule block:
            output: "out"
            run:
                Path(output[0]).touch()
                sys.exit({code!r})
    """
    workflow = make_workflow(cluster("platform-r"), snakefile)
    output = workflow.run(status=status)
    assert (workflow.directory / "out").exists() != status
    assert (f"sys.exit({code!r})" in output) == status


def test_a_crash_is_reported_although_it_writes_nothing_to_the_log(cluster, make_workflow):
    snakefile = """
        import ctypes
        rule block:
            output: "out"
            run:
                ctypes.string_at(0)
    """
    assert "signal 11 (Segmentation fault)" in make_workflow(cluster("platform-r"), snakefile).run(status=1)
