"""Draws ratios as bars from 1x, on a logarithmic scale, each with a mark at its target."""

import math
from html import escape

ROW, TOP, LABELS, PLOT, GAP = 17, 84, 168, 236, 44
PANEL = LABELS + PLOT + GAP
LEAST, MOST = 0.5, 5.0
MET, AHEAD, BEHIND, INK, GRID = "#2166ac", "#92c5de", "#d6604d", "#222", "#ddd"

#: A name, its ratio and its target.
Bar = tuple[str, float, float]


def place(ratio: float) -> float:
    return LABELS + PLOT * math.log(min(max(ratio, LEAST), MOST) / LEAST, MOST / LEAST)


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.0f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def panel(title: str, bars: list[Bar]) -> list[str]:
    shapes = [text(LABELS - 28, TOP - 8, title, 'text-anchor="end" font-weight="bold"')]
    for tick in (0.5, 1, 2, 3, 5):
        shapes.append(box(place(tick), TOP, 1, ROW * len(bars), INK if tick == 1 else GRID))
        shapes.append(text(place(tick), TOP - 8, f"{tick:g}x", 'text-anchor="middle"'))
    for row, (name, ratio, target) in enumerate(bars):
        y = TOP + row * ROW
        left, right = sorted([place(1), place(ratio)])
        colour = MET if ratio >= target else AHEAD if ratio >= 1 else BEHIND
        shapes.append(text(LABELS - 8, y + 12, name, 'text-anchor="end"'))
        shapes.append(box(left, y + 3, right - left, ROW - 6, colour))
        shapes.append(box(place(target) - 1, y + 1, 2, ROW - 2, INK))
        shapes.append(text(max(right, place(target)) + 5, y + 12, f"{ratio:.2f}"))
    return shapes


def chart(title: str, panels: dict[str, list[Bar]]) -> str:
    width = PANEL * max(len(panels), 2)
    height = TOP + ROW * max(map(len, panels.values())) + 12
    shapes = [box(0, 0, width, height, "#fff"), text(12, 24, title, 'font-size="15"')]
    keys = [(MET, 12, "meets its target"), (AHEAD, 12, "ahead, short of it")]
    for index, (colour, size, words) in enumerate(
        [*keys, (BEHIND, 12, "slower"), (INK, 2, "target")]
    ):
        x = 12 + 150 * index
        shapes += [box(x, 38, size, 12, colour), text(x + size + 6, 48, words)]
    for index, (name, bars) in enumerate(panels.items()):
        shapes += [f'<g transform="translate({index * PANEL})">', *panel(name, bars), "</g>"]
    frame = f'xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img"'
    font = f'font-family="sans-serif" font-size="12" fill="{INK}"'
    return "\n".join([f"<svg {frame} {font}><title>{escape(title)}</title>", *shapes, "</svg>\n"])
