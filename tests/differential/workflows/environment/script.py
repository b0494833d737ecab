from pathlib import Path

from observe import observe_process

Path(snakemake.output[0]).write_text(observe_process())  # noqa: F821
