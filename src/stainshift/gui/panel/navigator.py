"""Where on the slide the view is, and at what magnification."""

from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap
from qtpy.QtWidgets import QHBoxLayout, QLabel, QWidget

from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.parts import as_pixmap, small_button
from stainshift.slides.geometry import Box
from stainshift.slides.pixels import RGB
from stainshift.slides.slide import Slide

POWERS = 2, 5, 10, 20, 40
# As in scanners' own viewers, 10x puts one micron on each screen pixel.
_POWER_AT_ONE_MICRON = 10
_HEIGHT, _SMALLEST_FRAME = 120, 5


class Magnification(QWidget):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self.fit_button, self.label = small_button("Fit", "Show the whole slide."), QLabel()
        self.label.setToolTip("The present magnification.")
        self.label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.label.setFixedWidth(self.label.fontMetrics().horizontalAdvance("0.00×") + 8)
        self.buttons = {
            power: small_button(f"{power}×", f"As through a {power}× objective.", checkable=True)
            for power in POWERS
        }
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        for part in (self.fit_button, *self.buttons.values(), self.label):
            layout.addWidget(part)
        layout.addStretch(1)
        self.fit_button.clicked.connect(current.fit)
        for power, part in self.buttons.items():
            part.clicked.connect(lambda _=False, power=power: self.zoom_to(power))
        current.viewer.scene.camera.events.zoom.connect(self._refresh)
        current.changed.connect(self._refresh)
        self._refresh()

    @property
    def power(self) -> float | None:
        slide = self._current.slide
        if slide is None or slide.mpp is None:
            return None
        return _POWER_AT_ONE_MICRON * self._current.camera.zoom / slide.mpp

    def zoom_to(self, power: float) -> None:
        if now := self.power:
            self._current.viewer.scene.camera.zoom *= power / now
        self._refresh()

    def _refresh(self, *_: object) -> None:
        now = self.power
        self.fit_button.setEnabled(self._current.slide is not None)
        self.label.setText("" if now is None else f"{now:.{0 if now > 9.95 else 1}f}×")
        for power, part in self.buttons.items():
            part.setEnabled(now is not None)
            part.setChecked(now is not None and abs(now / power - 1) < 0.02)


class Navigator(QWidget):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current, self._picture = current, QPixmap()
        self.setFixedHeight(_HEIGHT)
        self.setToolTip("The frame is the part in view. Click or drag to go elsewhere.")
        current.viewer.scene.camera.events.connect(self._follow_camera)
        current.changed.connect(self._follow_slide)
        current.overview_read.connect(self._show_overview)
        self._follow_slide()

    def paintEvent(self, _: QPaintEvent) -> None:
        if slide := self._current.slide:
            with QPainter(self) as painter:
                self._paint(painter, slide)

    def _paint(self, painter: QPainter, slide: Slide) -> None:
        whole = self._rectangle(slide.bounds)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        painter.setClipRect(whole)
        extent = self._rectangle(slide.levels[0].extent)
        painter.drawPixmap(extent, self._picture, QRectF(self._picture.rect()))
        frame = self._rectangle(self._current.view).intersected(whole.adjusted(1, 1, -1, -1))
        grow = max(0, _SMALLEST_FRAME - min(frame.width(), frame.height())) / 2
        for colour, width in (("white", 4), ("black", 2)):
            painter.setPen(QPen(QColor(colour), width))
            painter.drawRect(frame.adjusted(-grow, -grow, grow, grow))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if slide := self._current.slide:
            whole, bounds = self._rectangle(slide.bounds), slide.bounds
            point = (event.position() - whole.topLeft()) * (bounds.width / whole.width())
            x = bounds.x + min(max(point.x(), 0), bounds.width)
            y = bounds.y + min(max(point.y(), 0), bounds.height)
            self._current.camera = self._current.camera._replace(x=x, y=y)

    mouseMoveEvent = mousePressEvent

    def _rectangle(self, box: Box) -> QRectF:
        """Where level-0 pixels are drawn. The scanned part of the slide fills the widget."""
        assert self._current.slide
        bounds = self._current.slide.bounds
        scale = min(self.width() / bounds.width, self.height() / bounds.height)
        middle = QPointF(bounds.x + bounds.width / 2, bounds.y + bounds.height / 2)
        corner = (QPointF(box.x, box.y) - middle) * scale + QRectF(self.rect()).center()
        return QRectF(corner.x(), corner.y(), box.width * scale, box.height * scale)

    def _follow_camera(self, *_: object) -> None:
        self.update()

    def _follow_slide(self) -> None:
        self._picture = QPixmap()
        self.setVisible(self._current.slide is not None)
        self.update()

    def _show_overview(self, rgb: RGB) -> None:
        self._picture = as_pixmap(rgb)
        self.update()
