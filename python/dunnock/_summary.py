"""A model as text for the prompt, and as HTML for a notebook."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dunnock.errors import in_python_terms
from dunnock.reports import LayerInfo, MergeReport, ModelReport, TensorInfo, TrainReport

if TYPE_CHECKING:
    from dunnock._model import Model

_HEADINGS = ("layer", "operator", "output", "MACs", "weight bytes")
_ALIGNMENTS = "<<<>>"


class Summary:
    """A model's facts and layers. It shows itself at the prompt and in a notebook."""

    def __init__(self, model: Model, most_layers: int | None = None) -> None:
        inspection = model.inspect()
        layers = inspection.layers
        self._title = (
            f"dunnock.Model: {len(layers)} {'layer' if len(layers) == 1 else 'layers'}, "
            f"{inspection.macs:,} MACs, {inspection.weight_bytes:,} bytes of weights"
        )
        facts = [("input", _tensor_text(info, info.name)) for info in model.inputs]
        facts += [("output", _tensor_text(info, info.name)) for info in model.outputs]
        facts += [("state", _tensor_text(info, info.name)) for info in model.state]
        facts += [(name, _setting_text(value)) for name, value in model.preprocessing.items()]
        if inspection.float_layers:
            facts.append(("in float", _setting_text(inspection.float_layers)))
        facts += _report_facts(model.report)
        self._facts = [(name, _printable(text)) for name, text in facts]
        self._rows = [_row(layer) for layer in layers]
        if most_layers is not None and len(layers) > most_layers:
            gap = ("...", f"{len(layers) - most_layers} more in summary()", "", "", "")
            self._rows[most_layers // 2 : -most_layers // 2] = [gap]

    def __repr__(self) -> str:
        facts = _aligned(self._facts, "<<")
        return "\n".join(
            [self._title, *facts, "", *_aligned([_HEADINGS, *self._rows], _ALIGNMENTS)]
        )

    def _repr_html_(self) -> str:
        facts = "".join(_html_row(fact, "td", "<<") for fact in self._facts)
        layers = "".join(_html_row(row, "td", _ALIGNMENTS) for row in self._rows)
        return (
            f"<p><b>{self._title}</b></p><table>{facts}</table>"
            f"<table>{_html_row(_HEADINGS, 'th', _ALIGNMENTS)}{layers}</table>"
        )


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _tensor_text(info: TensorInfo, name: str = "") -> str:
    return f"{name} {info.dtype}[{','.join(map(str, info.shape))}]".lstrip()


def _setting_text(value: object) -> str:
    if not isinstance(value, tuple):
        return str(value)
    rest = f" and {len(value) - 10} more" if len(value) > 10 else ""
    return ", ".join(map(str, value[:10])) + rest


def _row(layer: LayerInfo) -> tuple[str, ...]:
    counts = [f"{count:,}" if count else "" for count in (layer.macs, layer.weight_bytes)]
    return (layer.name, layer.description, _tensor_text(layer.output), *counts)


def _report_facts(report: ModelReport | None) -> list[tuple[str, str]]:
    if report is None:
        return []
    if isinstance(report, MergeReport):
        return [("trained", f"{report.steps:,} steps on a device")]
    facts = []
    if isinstance(report, TrainReport):
        facts.append(("trained", f"{report.steps:,} steps in {report.ram_bytes:,} bytes of RAM"))
        if report.after.accuracy is not None:
            facts.append(("accuracy", f"{report.after.accuracy:.1f}% on held-out samples"))
    else:
        facts.append(("file", f"{report.bytes_after:,} bytes, from {report.bytes_before:,}"))
        score = report.score
        if score and score.accuracy_after is not None and score.accuracy_before is not None:
            facts.append(
                ("accuracy", f"{score.accuracy_after:.1f}%, from {score.accuracy_before:.1f}%")
            )
        elif score:
            facts.append(("signal to noise", f"{score.signal_to_noise_db:.1f} dB"))
    return facts + [("note", in_python_terms(note)) for note in report.notes]


def _aligned(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    line = "".join(f"  {{:{side}{width}}}" for side, width in zip(alignments, widths, strict=True))
    return [line.format(*row).rstrip() for row in rows]


def _html_row(cells: Sequence[str], tag: str, alignments: str) -> str:
    sides = ["left" if side == "<" else "right" for side in alignments]
    row = "".join(
        f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
        for cell, side in zip(cells, sides, strict=True)
    )
    return f"<tr>{row}</tr>"
