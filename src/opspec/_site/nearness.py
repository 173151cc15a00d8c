"""Draws how near each op's results come to their bounds, as HTML that follows the theme's colours."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping

from opspec._site.markdown import breakable_html
from opspec.conformance.reports.report import LEAST_NEARNESS

_TICKS = {LEAST_NEARNESS: "≤0.1%", 0.01: "1%", 0.1: "10%", 1: "100%"}


def _left(share: float) -> str:
    """Return a share's place on a logarithmic axis."""
    place = 1 - math.log(max(share, LEAST_NEARNESS)) / math.log(LEAST_NEARNESS)
    return f"left:{100 * min(place, 1):.1f}%"


def _strip(shares: Counter[str]) -> str:
    worst, most = max(shares, key=float), max(shares.values())
    return "".join(
        f'<i class="{"worst" if share == worst else ""}" title="{count:,} at up to {float(share):.1%}" '
        f'style="{_left(float(share))};--size:{0.25 + 0.65 * math.sqrt(count / most):.2f}em"></i>'
        for share, count in shares.items()
    )


def picture(nearness: Mapping[str, Counter[str]]) -> str:
    """Return a strip for each op, with a dot for each share whose area is its number of cases."""
    ticks = "".join(f'<b style="{_left(share)}">{text}</b>' for share, text in _TICKS.items())
    rows = [
        f'<p data-op="{op}"><span>{breakable_html(op)}</span><span class="strip">{_strip(shares)}</span></p>'
        for op, shares in sorted(nearness.items(), key=lambda pair: -max(map(float, pair[1])))
    ]
    axis = f'<p><span></span><span class="axis">{ticks}</span></p>'
    return f'<div class="nearness">{axis}{"".join(rows)}{axis}</div>' if rows else ""
