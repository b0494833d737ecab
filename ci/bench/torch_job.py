"""The PyTorch side of real_gpu.py. Runs under --torch-python, which may be an older Python."""

import argparse
import hashlib
import json
import os
import subprocess

import torch

MIB = 2**20


def train_model(device, seed, step_count):
    """Train a small perceptron, and return the SHA-256 digest of its weights."""
    torch.manual_seed(seed)
    layers = [torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 256), torch.nn.ReLU()]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(256, 1)).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(step_count):
        inputs = torch.randn(256, 64, device=device)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), inputs.sin().sum(1, keepdim=True)).backward()
        optimizer.step()
    return hashlib.sha256(repr([weights.tolist() for weights in model.parameters()]).encode()).hexdigest()


def query_gpu(field):
    command = ["nvidia-smi", "--id=0", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    return subprocess.check_output(command, text=True).strip()


def measure_context():
    """Return GPU 0's name, its memory, and the MiB that training uses outside PyTorch's allocator."""
    initial_memory = int(query_gpu("memory.used"))
    if not torch.cuda.is_available():
        raise SystemExit(f"PyTorch {torch.__version__} finds no CUDA device.")
    train_model("cuda", seed=0, step_count=10)
    context_size = int(query_gpu("memory.used")) - initial_memory - torch.cuda.memory_reserved() // MIB
    return {"name": query_gpu("name"), "memory": int(query_gpu("memory.total")), "context": context_size}


def exhaust_memory(device):
    if device == "cpu":
        raise RuntimeError("CUDA out of memory (simulated for --device=cpu)")
    # One oversized request fails without taking memory from the other jobs.
    torch.empty(2 * torch.cuda.get_device_properties(0).total_memory, dtype=torch.uint8, device=device)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["train", "measure-context", "exhaust-memory"])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, default=1)
    options = parser.parse_args()
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # Required for deterministic cuBLAS.
    torch.use_deterministic_algorithms(True)
    torch.set_num_threads(1)
    if options.action == "train":
        print(train_model(options.device, options.seed, options.steps))
    elif options.action == "measure-context":
        print(json.dumps(measure_context()))
    else:
        exhaust_memory(options.device)


if __name__ == "__main__":
    main()
