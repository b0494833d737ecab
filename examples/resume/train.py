"""Fits one weight by gradient descent, slowly, and can be stopped and resumed."""

import signal
import sys
import threading
import time
from pathlib import Path

step_count, checkpoint, model = int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3])
signal_received = threading.Event()
signal.signal(signal.SIGUSR1, lambda *_: signal_received.set())

first_step, weight = 0, 0.0
if checkpoint.exists():
    saved_step, saved_weight = checkpoint.read_text().split()
    first_step, weight = int(saved_step), float(saved_weight)
print(f"{'resuming' if first_step else 'starting'} at step {first_step}", flush=True)

for step in range(first_step, step_count):
    weight -= 0.01 * 2 * (weight - 3)
    time.sleep(0.1)
    if signal_received.is_set():
        temporary_path = checkpoint.with_suffix(".tmp")
        temporary_path.write_text(f"{step + 1} {weight!r}")
        temporary_path.replace(checkpoint)
        sys.exit("saved; failing so that Snakemake retries")

model.write_text(f"{weight}\n")
checkpoint.unlink(missing_ok=True)
