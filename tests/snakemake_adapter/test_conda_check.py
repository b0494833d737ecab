import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snakemake_executor_plugin_gpuslurm.snakemake_adapter.conda_check import find_conda_problems


def make_env_text(entries):
    """Return an environment file for entries, separated by semicolons. pip's have the prefix `pip `."""
    specs = entries.split("; ")
    pip = [entry[4:] for entry in specs if entry.startswith("pip ")]
    return json.dumps({"dependencies": [e for e in specs if not e.startswith("pip ")] + [{"pip": pip}]})


@pytest.mark.parametrize(
    "entry",
    [
        "cuda-version=13.0",
        "cuda-version >=13,<14",
        "cuda-version <14,>=13",
        "conda-forge::cuda-version 13.*",
        "cuda-version[version='>=13']",
        "CUDA-Toolkit==13.0.1",
        "cudatoolkit=13",
        "pytorch-cuda=13.0",
        "nvidia/label/cuda-13.0.0::libcublas",
        "ollama=0.13.4=cuda_130h63bc95c_0",
        "pytorch=*=*cuda130*",
        "pytorch=2.9=py3.12_cuda13.0_cudnn9_0",
        "pip torch==2.9.0+cu130",
        "pip cupy-cuda13x",
        "pip jax[cuda13]",
        "pip nvidia-cudnn-cu13==9.13",
        "pip cuda-toolkit[cublas]==13.0",
        "pip --extra-index-url https://example.org/whl/cu130",
        "pip torch @ https://example.org/torch-2.9.0%2Bcu130-cp312.whl",
    ],
)
def test_a_newer_major_version_is_reported(entry):
    (problem,) = find_conda_problems(make_env_text(entry), (12, 8), is_gpu_rule=True)
    assert f"pins CUDA 13 ({entry.removeprefix('pip ')})" in problem
    assert "Pin a build for CUDA 12" in problem
    assert find_conda_problems(make_env_text(entry), (13, 0), is_gpu_rule=True) == []
    assert find_conda_problems(make_env_text(entry), None, is_gpu_rule=True) == []


@pytest.mark.parametrize(
    ("entry", "remedy"),
    [
        ("tensorflow", "Use tensorflow-gpu"),
        ("tensorflow=2.17; cudatoolkit=11.8", "Use tensorflow-gpu"),
        ("pytorch; cpuonly", "Remove it"),
        ("pytorch-cpu>=2", "GPU build of pytorch"),
        ("jaxlib=*=cpu_py312*", "GPU build of jaxlib"),
        ("ollama=0.13.4=cpu_h63bc95c_0", "GPU build of ollama"),
        ("pip torch==2.9.0+cpu", "GPU build of torch"),
        ("pip tensorflow_cpu", "GPU build of tensorflow"),
        ("pip jax[cpu]", "GPU build of jax"),
        ("pip --index-url https://example.org/whl/cpu; pip torch", "index of a GPU build"),
    ],
)
def test_a_cpu_build_is_a_problem_for_a_gpu_rule_only(entry, remedy):
    (problem,) = find_conda_problems(make_env_text(entry), None, is_gpu_rule=True)
    assert remedy in problem
    assert find_conda_problems(make_env_text(entry), None, is_gpu_rule=False) == []


@pytest.mark.parametrize(
    "entry",
    [
        "ollama=0.13.4=cuda_129h63bc95c_0",
        "cuda-version>=12,<13",
        "cuda-version<13",
        "cuda-version!=13.0",
        "cuda-version 12.*|13.*",
        "cuda-version",
        "cupy=13.6; cudf=25.10; icu=75.1; icu75; py-cpuinfo",
        "pip torch==1.7.1+cu92",
        "pip torch==2.9.0+cu128 # not cu130",
        "tensorflow; tensorflow-gpu",
        "tensorflow=2.17=cuda120*",
        "pip tensorflow[and-cuda]",
        "libarrow=17.0.0=h8d2e343_13_cpu",
        "pytorch-gpu; faiss-cpu",
    ],
)
def test_compatible_entries_have_no_problems(entry):
    assert find_conda_problems(make_env_text(entry), (12, 8), is_gpu_rule=True) == []


def test_a_bom_and_crlf_are_parsed():
    text = "\ufeffchannels:\r\n  - nvidia/label/cuda-13.0.0\r\ndependencies:\r\n  # - cpuonly\r\n  - cuda\r\n"
    (problem,) = find_conda_problems(text.encode(), (12, 8), is_gpu_rule=True)
    assert "nvidia/label/cuda-13.0.0" in problem


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.binary(max_size=60) | st.text("cuda-version13<>=|[], :", max_size=30).map(make_env_text))
def test_arbitrary_text_raises_no_exception(text):
    assert find_conda_problems(text, (99, 0), is_gpu_rule=False) == []
