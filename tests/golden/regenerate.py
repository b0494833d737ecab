"""Rewrite released/ with a released gpuslurm: python regenerate.py VENV/bin/gpuslurm

The committed files were written by commit 93cb868. Do not regenerate them to make a test pass: add an
intentional difference to comparison.py. The `normalize_*` functions in cases.py remove what varies by run.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cases

# Runs in the release's interpreter, so these are the names of 93cb868.
WRITE_RECORDS = """
import sys
from pathlib import Path
from snakemake_executor_plugin_gpuslurm.usage import CardUsage, Record, Usage, append_record

def write_record(run, rule, outcome, started=1_800_000_090.5, ended=1_800_001_890.5, **fields):
    fields = dict(site="lab", submitted=1_800_000_000.25, mem=16000, runtime=120, threads=4) | fields
    if started:
        fields = dict(slurm_job="100", node="node1", started=started, ended=ended) | fields
    append_record(Path(sys.argv[1]), Record(run=run, rule=rule, outcome=outcome, **fields))

busy, idle = CardUsage("NVIDIA L40S", 46068, 9000, 62.5, 98.0), CardUsage("NVIDIA L40S", 46068, 1, 0.0, 0.0)
one_gpu = dict(gpus=1, cards=("nvidia_l40s", "nvidia_h200"), devices=("0",))
write_record("run-1", "train", "ok", wildcards={"seed": "1", "sample": "a,\\u00e9"}, attempt=2, gpus=2,
    gpumem=40960, slurm_job="101_3", cards=("nvidia_l40s",), devices=("2", "3"),
    resources=("gpu", "gpumem_mb", "mem_mb_per_cpu", "runtime"),
    usage=Usage(3000, 2700.5, (busy, idle), 90, 1))
write_record("run-1", "infer", "gpu-memory", **one_gpu, usage=Usage(900, 60.0, (busy,), 90))
write_record("run-1", "infer", "failed", **one_gpu, usage=Usage(cards=(CardUsage(),)))
write_record("run-1", "infer", "cancelled", **one_gpu | {"devices": ()}, started=None)
write_record("run-1", "sort", "host-memory", usage=Usage(16000, 450.0))
write_record("run-1", "sort", "time", runtime=30)
write_record("run-1", "missed_samples", "ok", **one_gpu, usage=Usage(500, 9.0, (idle,), 5, 20))
write_record("run-1", "two_nodes", "ok", nodes=2, usage=Usage(3000, 900.0))
write_record("run-2", "idle_gpu", "ok", **one_gpu, usage=Usage(500, 1800.0, (idle,), 90))
write_record("run-2", "pipeline", "ok", group=True, usage=Usage(3000, 900.0))
write_record("run-mpi", "simulate", "ok", nodes=None, usage=Usage(3000, 900.0))
"""


def format_json(value, indent=""):
    """Like `json.dumps(value, indent=1)`, but keep short containers on one line."""
    text, inner = json.dumps(value), indent + " "
    if len(text) <= 160 or not isinstance(value, dict | list):
        return text
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {format_json(item, inner)}" for key, item in value.items()]
    else:
        items = [format_json(item, inner) for item in value]
    return f"{text[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{text[-1]}"


def regenerate_files(executable):
    os.environ.pop("PYTHONPATH", None)  # It could shadow the release.
    shutil.rmtree(cases.RELEASED_DIRECTORY, ignore_errors=True)
    python = executable.with_name("python")
    subprocess.run([python, "-I", "-c", WRITE_RECORDS, cases.RELEASED_DIRECTORY], check=True)
    results = {}
    # The init cases come first, because later cases read the site files that they write.
    for run_case, table in (
        (cases.run_in_sandbox, cases.SLURM_CASES),
        (cases.run_offline, cases.OFFLINE_CASES),
    ):
        for name, command in table.items():
            with TemporaryDirectory() as temporary_directory:
                directory = Path(temporary_directory)
                cases.populate_directory(directory)
                results[name] = cases.collect_result(run_case(executable, command, directory), directory)
                for path in directory.glob("*/*-site.yaml"):
                    text = cases.normalize_paths(path.read_text(), directory)
                    (cases.RELEASED_DIRECTORY / path.name).write_text(text)
    (cases.RELEASED_DIRECTORY / "results.json").write_text(format_json(results) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_file():
        sys.exit(__doc__)
    regenerate_files(Path(sys.argv[1]).absolute())
