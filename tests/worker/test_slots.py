import random
from dataclasses import replace

import pytest

from snakemake_executor_plugin_gpuslurm.protocol.messages import Batch, TaskSpec
from snakemake_executor_plugin_gpuslurm.worker.slots import (
    build_slot_variables,
    get_memory_limit,
    select_slot_cores,
)

SPEC = TaskSpec([], [], [], [], [], "", "log", "/", 90)


@pytest.mark.parametrize(
    ("vendor", "env", "expected"),
    [
        (
            "nvidia",
            {"CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b,GPU-c,GPU-d"},
            {"CUDA_VISIBLE_DEVICES": "GPU-c,GPU-d"},
        ),
        ("nvidia", {}, {"CUDA_VISIBLE_DEVICES": "2,3"}),
        (
            "amd",
            {"ROCR_VISIBLE_DEVICES": "4,5,6,7", "SLURM_JOB_GPUS": "4,5,6,7"},
            {"ROCR_VISIBLE_DEVICES": "6,7", "SLURM_JOB_GPUS": "6,7"},
        ),
        (
            "amd",
            {"ROCR_VISIBLE_DEVICES": "0,1,2,3", "CUDA_VISIBLE_DEVICES": "0,1,2,3"},
            {"CUDA_VISIBLE_DEVICES": "2,3"},
        ),
    ],
)
def test_the_second_slot_of_a_node_gets_the_second_pair_of_gpus(vendor, env, expected):
    batch = Batch("batch", [[0]], "queue", vendor=vendor, slot_count=2, gpu_set_count=2, gpus_per_task=2)
    assert build_slot_variables(batch, SPEC, 1, 2, env) == expected | {"SLURM_OVERLAP": "1"}


@pytest.mark.parametrize("seed", range(20))
def test_the_slots_of_a_confined_allocation_partition_its_cores(seed):
    rng = random.Random(seed)
    slot_count, task_cores, threads_per_core = rng.randint(1, 16), rng.randint(1, 4), rng.randint(1, 2)
    cores = set(rng.sample(range(256), slot_count * task_cores * threads_per_core))
    parts = [
        select_slot_cores(cores, slot_count * task_cores, index, slot_count) for index in range(slot_count)
    ]
    assert sorted(core for part in parts for core in part) == sorted(cores)
    assert {len(part) for part in parts} == {task_cores * threads_per_core}


def test_no_slot_is_pinned_where_slurm_leaves_the_whole_node_visible():
    assert select_slot_cores(range(64), 4, 1, 4) == list(range(64))


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"SLURM_MEM_PER_NODE": "900"}, 900),
        ({"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_ON_NODE": "8"}, 800),
        ({}, 0),
    ],
)
def test_the_memory_limit_comes_from_either_option(env, expected):
    assert get_memory_limit(env) == expected


@pytest.mark.parametrize("tres", ["cpu={}", "cpu:{},gres/gpu=1"])
def test_srun_sees_one_task_with_the_cores_of_the_slot(tres):
    env = {"SLURM_CPUS_PER_TASK": "8", "SLURM_TRES_PER_TASK": tres.format(8)}
    variables = build_slot_variables(Batch("batch", [[0]], "queue"), replace(SPEC, cpus=2), 0, 1, env)
    assert variables == {
        "SLURM_CPUS_PER_TASK": "2",
        "SLURM_TRES_PER_TASK": tres.format(2),
        "SLURM_NTASKS_PER_NODE": "1",
    }
