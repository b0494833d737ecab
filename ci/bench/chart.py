"""Draws wall times as bars."""

_WIDTH, _LABEL_WIDTH, _MAX_BAR_WIDTH, _ROW_HEIGHT = 720, 150, 430, 18


def draw_chart(seconds):
    """Return an SVG of seconds[workload][executor]. Each workload has its own scale and baseline bar."""
    parts, y = [], 6
    for workload, times in seconds.items():
        y += _ROW_HEIGHT + 6
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{workload}</text>')
        baseline = next(iter(times.values()))
        for index, (executor, time) in enumerate(times.items()):
            y += _ROW_HEIGHT
            bar_width = _MAX_BAR_WIDTH * time / max(times.values())
            ratio = f" ({time / baseline:.1f}x)" if index else ""
            parts += [
                f'<text x="{_LABEL_WIDTH - 8}" y="{y}" text-anchor="end">{executor}</text>',
                f'<rect x="{_LABEL_WIDTH}" y="{y - 11}" width="{bar_width:.1f}" height="13" '
                f'fill="{"#1f6feb" if executor.startswith("gpuslurm") else "#a8b0ba"}"/>',
                f'<text x="{_LABEL_WIDTH + bar_width + 6:.1f}" y="{y}">{time:.1f} s{ratio}</text>',
            ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + 16}" '
            'font-family="sans-serif" font-size="12" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )
