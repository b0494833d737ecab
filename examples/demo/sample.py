"""Counts the random points of the unit square that lie inside the unit circle."""

import random
from pathlib import Path

job = snakemake  # noqa: F821
draw_uniform = random.Random(job.output[0]).random
hit_count = sum(draw_uniform() ** 2 + draw_uniform() ** 2 < 1 for _ in range(job.params.sample_count))
Path(job.output[0]).write_text(f"{hit_count} {job.params.sample_count}\n")
