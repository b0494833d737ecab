"""Shares the translation of each Snakefile between the forked jobs of a worker."""

import marshal
import os
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from typing import IO, Any

from ..patches import declare_patch


def enable_snakefile_cache() -> None:
    """The file needs no lock: forks share its offset, and append each checksummed record with one write."""
    with suppress(OSError):
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        cache_translations.apply(file, cache(lambda: _read_translations(file)))


def _read_translations(file: IO[bytes]) -> dict[Any, Any]:
    data = os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)
    translations: dict[Any, Any] = {}
    with suppress(zlib.error):
        while (record := (stream := zlib.decompressobj()).decompress(data)) and stream.eof:
            translations |= marshal.loads(record)
            data = stream.unused_data
    return translations


@declare_patch("snakemake.workflow:parse(path, workflow, linemap, ...)", is_optional=True)
def cache_translations(
    parse: Any, file: IO[bytes], get_cache: Any, path: Any, workflow: Any, linemap: Any, **options: Any
) -> Any:
    """Translating a long Snakefile to Python is the main cost of a short job."""
    with workflow.sourcecache.open(path) as source:
        key = path.get_path_or_uri(secret_free=True), source.read(), repr(options)
    if key not in (translations := get_cache()):
        translations[key] = parse(path, workflow, linemap, **options), dict(linemap)
        with suppress(OSError):
            file.write(zlib.compress(marshal.dumps({key: translations[key]}), level=0))
    translation, cached_linemap = translations[key]
    linemap.update(cached_linemap)
    return translation
