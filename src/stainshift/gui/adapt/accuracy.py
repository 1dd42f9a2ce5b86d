"""How well a model did on labelled patches: in words, as a confusion table, and in pictures."""

from collections.abc import Sequence
from html import escape

from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QLabel, QWidget

from stainshift.gui.parts import DOCK_WIDTH, Note, column
from stainshift.heatmaps.palette import class_colours

_NAMED_COLUMNS, _MAX_COLUMNS = 3, 10


class Accuracy(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.note, self.table, self.mistakes = Note(), Note(), QLabel()
        self.table.setTextFormat(Qt.TextFormat.RichText)
        self.table.setToolTip(
            "Each row is a true class. Its columns are what the model took it for."
        )
        self.mistakes.setToolTip("Random examples of the commonest mistakes, with their number.")
        self.setLayout(column(self.note, self.table, self.mistakes))
        self.show_result([])

    def show_result(
        self,
        lines: Sequence[str],
        classes: Sequence[str] = (),
        confusion: Sequence[Sequence[int]] = (),
        mistakes: bytes | None = None,
    ) -> None:
        self.note.say(" ".join(lines))
        self.table.say(_table(classes, confusion) if confusion else "")
        picture, ratio = QPixmap(), self.devicePixelRatioF()
        if mistakes and picture.loadFromData(mistakes):
            width = round((DOCK_WIDTH - 36) * ratio)
            picture = picture.scaledToWidth(width, Qt.TransformationMode.SmoothTransformation)
            picture.setDevicePixelRatio(ratio)
        self.mistakes.setPixmap(picture)
        self.mistakes.setVisible(not picture.isNull())
        self.setVisible(bool(lines))


def _table(classes: Sequence[str], confusion: Sequence[Sequence[int]]) -> str:
    """Many classes are numbered. For very many, only the right and the wrong calls are counted."""
    names, is_numbered = [escape(name) for name in classes], len(classes) > _NAMED_COLUMNS
    heads, right = (
        [str(n + 1) for n in range(len(names))] if is_numbered else names,
        range(len(names)),
    )
    if len(names) > _MAX_COLUMNS:
        confusion = [(row[n], sum(row) - row[n]) for n, row in enumerate(confusion)]
        heads, right = ["right", "wrong"], [0] * len(names)  # type: ignore[assignment]
    rows = ["<td>True ↓ taken for →</td>" + "".join(f"<td align=right>{h}</td>" for h in heads)]
    for index, (row, colour) in enumerate(zip(confusion, class_colours(classes), strict=True)):
        cells = (
            f"<td align=right bgcolor={'#2d6a3e' if n == right[index] else '#8a4a12'}>"
            f"<font color=white>{count}</font></td>"
            if count
            else "<td></td>"
            for n, count in enumerate(row)
        )
        title = f"{index + 1}&nbsp;" * is_numbered + names[index]
        rows.append(f"<td><font color={colour}>■</font>&nbsp;{title}</td>{''.join(cells)}")
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f"<table width=100% cellspacing=1 style='font-size: 11px'>{body}</table>"
