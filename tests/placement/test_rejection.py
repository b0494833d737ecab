import pytest
from placement.helpers import place_resources


def test_message_has_request_gpu_types_and_remedy():
    assert place_resources("hazel", gpus=4, gpumem="200GB").rejection.splitlines() == [
        "asks for 4 GPUs with at least 200 GB each, which hazel does not have.",
        "  h200   141 GB   too small",
        "  h100    80 GB   too small",
        "  and 8 smaller models (gpuslurm sites hazel)",
        "Lower gpumem to 141GB or less.",
    ]


@pytest.mark.parametrize(
    ("site", "resources", "parts"),
    [
        (
            "hazel",
            {"gpu_model": "a30", "gpus": 4},
            ["only 2 per node", "Lower gpus to 2 or less, or raise nodes"],
        ),
        ("hazel", {"gpus": 1, "runtime": "5d"}, ["1 GPU and 5d of run time", "Lower runtime to 4d"]),
        ("hazel", {"runtime": "11d"}, ["11d of run time", "Lower runtime to 10d"]),
        ("hazel", {"gpu_model": "h1000"}, ["h100 (80 GB)", "Did you mean h100?"]),
        ("hazel", {"gpus": 1, "slurm_partition": "compute"}, ["Remove slurm_partition"]),
        ("euler", {"gpu_model": "h100"}, ["a100_80gb", "classes gpuhe, gpupr"]),
        ("euler", {"gpu_model": "v100", "cuda_version": "13.0"}, ["cannot run CUDA 13.0", '"12.9"']),
        ("platform-r", {"gpus": 1, "cuda_version": "13.0"}, ["stops at CUDA 12", 'cuda_version="12.8"']),
        ("platform-r", {"gpu_model": "l40s", "gpumem": 80}, ["48 GB   too small"]),
        ("euler", {"gpu_model": "gpupr", "gpumem": 90}, ["Lower gpumem to 80GB"]),
        ("lumi", {"nvidia_gpu": 1}, ["made by AMD"]),
        ("savio", {"gpu_model": "l40"}, ['Set slurm_partition="savio4_gpu" and qos="savio_lowprio".']),
        ("setonix", {"gpus": 1, "threads": 100}, ["Lower threads to 64"]),
        ("{gpu_type: never, cards: {t4: {}, a40: {}}}", {"gpumem": 40}, ["separately from other GPU types"]),
        (
            "{gpu_flag: none, cards: {t4: {}, a40: {}}}",
            {"gpu_model": "a40"},
            ["separately from other GPU types"],
        ),
        ("title: CPU only", {"gpus": 1}, ["no GPUs"]),
    ],
)
def test_rejection_messages(site, resources, parts):
    rejection = place_resources(site, **resources).rejection
    assert [part for part in parts if part not in rejection] == [], rejection
