"""Quotes the arguments of spawned jobs for a shell."""

import shlex
from typing import Any

from .patches import declare_patch


@declare_patch("snakemake_interface_executor_plugins.utils:format_cli_value(value, quote, base64_encode)")
def quote_for_shell(format_value: Any, value: Any, quote: bool = False, base64_encode: bool = False) -> Any:
    """Snakemake quotes arguments with `repr`, whose escape sequences a shell parses differently."""
    is_plain_text = isinstance(value, str) and quote and not base64_encode
    return shlex.quote(value) if is_plain_text else format_value(value, quote, base64_encode)
