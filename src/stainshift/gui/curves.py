"""Loss curves, drawn by Qt itself: matplotlib would stall the window at each refresh."""

from collections.abc import Mapping, Sequence

from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

_ROW, _TITLE, _MAX_ROWS = 54, 16, 4


class Curves(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.show_curves({}, 0)

    def show_curves(self, curves: Mapping[str, Sequence[tuple[int, float]]], steps: int) -> None:
        self.curves, self._steps = dict(list(curves.items())[:_MAX_ROWS]), steps
        self.setFixedHeight(_ROW * len(self.curves))
        self.update()

    def paintEvent(self, _: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for number, (name, points) in enumerate(self.curves.items()):
            top, values = number * _ROW, [value for _, value in points]
            painter.setPen(self.palette().windowText().color())
            title = f"{name.capitalize()}: {values[-1]:.3g} at step {points[-1][0]}"
            painter.drawText(0, top, self.width(), _TITLE, Qt.AlignmentFlag.AlignLeft, title)
            across = self.width() / max(self._steps, points[-1][0])
            down = (_ROW - _TITLE - 4) / (max(values) - min(values) or 1)
            highest = max(values)
            line = [QPointF(x * across, top + _TITLE + (highest - y) * down) for x, y in points]
            painter.setPen(QPen(QColor("#2f8fe0"), 1.5))
            painter.drawPolyline(QPolygonF(line))
