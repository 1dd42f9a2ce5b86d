"""One or two pictures with one zoom. Qt draws them itself: there is no layer list to give anything
away, and nothing to wait for."""

from collections.abc import Sequence

from qtpy.QtCore import QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QWheelEvent
from qtpy.QtWidgets import QSizePolicy, QWidget

from stainshift.reports.figures import scale_bar
from stainshift.review.study import OVERVIEW, SURROUNDINGS, Description

_GAP, _MAX_ZOOM, _CLICK_PIXELS = 8, 16, 4
_OVERVIEW_SIZE = 0.7  # of the picture's
_GREEN = QColor("#00c853")


class Pictures(QWidget):
    """Positions are shares of a picture's side. An audit's picture has its middle patch framed.
    Its low-power view stands beside it, and neither zooms nor takes a mark."""

    marked = Signal(float, float)

    def __init__(self, about: Description) -> None:
        super().__init__()
        self._mpp, self._pressed, self._dragged = about.mpp, QPointF(), QPointF()
        self._is_audit, self._has_overview = about.kind == "audit", about.has_overviews
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumSize(320, 240)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.show_pictures([])

    def show_pictures(self, pictures: Sequence[QPixmap]) -> None:
        self.pictures, self.is_swapped = list(pictures), False
        self.overview = self.pictures.pop() if pictures and self._has_overview else None
        self.zoom, self.centre = 1.0, QPointF(0.5, 0.5)
        self.show_mark(None, None)

    def show_mark(self, x: float | None, y: float | None) -> None:
        self.mark = None if x is None or y is None else QPointF(x, y)
        self.update()

    def flicker(self) -> None:
        self.is_swapped = not self.is_swapped
        self.update()

    def zoom_by(self, factor: float, about: QPointF | None = None) -> None:
        about, before = self.centre if about is None else about, self.zoom
        self.zoom = min(_MAX_ZOOM, max(1, before * factor))
        self._look_at(about + (self.centre - about) * (before / self.zoom))

    def pan(self, across: float, down: float) -> None:
        """By shares of what is in view."""
        self._look_at(self.centre + QPointF(across, down) / self.zoom)

    def _look_at(self, centre: QPointF) -> None:
        half = 0.5 / self.zoom
        self.centre = QPointF(*(min(1 - half, max(half, v)) for v in (centre.x(), centre.y())))
        self.update()

    def panes(self) -> list[QRectF]:
        if self.overview:
            side = min(self.height(), (self.width() - _GAP) / (1 + _OVERVIEW_SIZE))
            left = (self.width() - side * (1 + _OVERVIEW_SIZE) - _GAP) / 2
            return [QRectF(left, (self.height() - side) / 2, side, side)]
        count = max(1, len(self.pictures))
        side = min(self.height(), (self.width() - _GAP * (count - 1)) // count)
        left, top = (self.width() - count * (side + _GAP) + _GAP) // 2, (self.height() - side) // 2
        return [QRectF(left + n * (side + _GAP), top, side, side) for n in range(count)]

    def _on_screen(self, pane: QRectF, position: QPointF) -> QPointF:
        return pane.center() + (position - self.centre) * pane.width() * self.zoom

    def _in_picture(self, point: QPointF) -> QPointF | None:
        pane = next((pane for pane in self.panes() if pane.contains(point)), None)
        return pane and self.centre + (point - pane.center()) / (pane.width() * self.zoom)

    def paintEvent(self, _: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.setRenderHints(
            QPainter.RenderHint.SmoothPixmapTransform | QPainter.RenderHint.Antialiasing
        )
        named = list(zip("AB", self.pictures, strict=False))[:: -1 if self.is_swapped else 1]
        for pane, (name, picture) in zip(self.panes(), named, strict=False):
            painter.setClipRect(pane)
            painter.drawPixmap(self._square(pane, 0, 1), picture, QRectF(picture.rect()))
            painter.setPen(QPen(_GREEN, 3))
            if self._is_audit:
                edge = SURROUNDINGS // 2 / SURROUNDINGS
                painter.drawRect(self._square(pane, edge, 1 - edge).adjusted(-2, -2, 2, 2))
            if self.mark is not None:
                painter.drawEllipse(self._on_screen(pane, self.mark), 18, 18)
            if not self._is_audit:
                _label(painter, QRectF(pane.left(), pane.top(), 26, 24), name)
            self._draw_scale(painter, pane, picture.width() / self.zoom)
        if self.overview:
            self._draw_overview(painter, self.overview)

    def _draw_overview(self, painter: QPainter, overview: QPixmap) -> None:
        (main,) = self.panes()
        side = main.width() * _OVERVIEW_SIZE
        painter.setClipRect(pane := QRectF(main.right() + _GAP, main.top(), side, side))
        painter.drawPixmap(pane, overview, QRectF(overview.rect()))
        painter.setPen(QPen(_GREEN, 2))
        margin = side * (1 - 1 / OVERVIEW) / 2
        painter.drawRect(pane.adjusted(margin, margin, -margin, -margin))
        _label(painter, QRectF(pane.left(), pane.top(), 96, 24), "Low power")
        self._draw_scale(painter, pane, self.pictures[0].width() * OVERVIEW / SURROUNDINGS)

    def _square(self, pane: QRectF, start: float, end: float) -> QRectF:
        return QRectF(*(self._on_screen(pane, QPointF(at, at)) for at in (start, end)))

    def _draw_scale(self, painter: QPainter, pane: QRectF, pixels: float) -> None:
        length, text = scale_bar(pixels, self._mpp)
        length *= pane.width() / pixels
        width = max(length, 60) + 12
        plate = QRectF(pane.right() - width, pane.bottom() - 30, width, 30)
        _label(painter, plate, text)
        bar = QRectF(plate.center().x() - length / 2, plate.bottom() - 7, length, 3)
        painter.fillRect(bar, Qt.GlobalColor.black)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.zoom_by(2 ** (event.angleDelta().y() / 360), self._in_picture(event.position()))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = self._dragged = QPointF(event.pos())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        step = (self._dragged - QPointF(event.pos())) / self.panes()[0].width()
        self._dragged = QPointF(event.pos())
        self.pan(step.x(), step.y())

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        is_click = (QPointF(event.pos()) - self._pressed).manhattanLength() < _CLICK_PIXELS
        if is_click and (position := self._in_picture(self._pressed)) is not None:
            self.marked.emit(position.x(), position.y())


def _label(painter: QPainter, plate: QRectF, text: str) -> None:
    painter.fillRect(plate, QColor(255, 255, 255, 215))
    painter.setPen(Qt.GlobalColor.black)
    painter.drawText(
        QRectF(plate.x(), plate.y(), plate.width(), 23), Qt.AlignmentFlag.AlignCenter, text
    )
