"""Small pieces that every widget is built from."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from html import escape

from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QColor, QIcon, QImage, QPaintEvent, QPixmap
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QFormLayout,
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QMessageBox,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QSlider,
    QStyle,
    QStyleOptionComboBox,
    QStylePainter,
    QVBoxLayout,
    QWidget,
)

from stainshift.slides.pixels import RGB
from stainshift.slides.slide import MAX_MPP

# What a tab has on a screen of 1366 x 768, and its main controls must fit in.
DOCK_WIDTH, DOCK_HEIGHT = 350, 500
ALERT, CHOSEN = "#8c1d18", "#2a63b8"


@cache
def ignoring_wheel(kind: type[QWidget]) -> type[QWidget]:
    """Scrolling the dock must never change a value that happens to lie under the pointer."""
    return type(kind.__name__, (kind,), {"wheelEvent": lambda _, event: event.ignore()})


class Note(QLabel):
    """Wrapped plain text that takes no room when empty. Users' names never become markup."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(True)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        # A long path must not widen the dock.
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)
        self.is_error = False
        self.setText(text)
        if not text:
            self.hide()

    def say(self, text: str, is_error: bool = False) -> None:
        if is_error != self.is_error:
            self.setStyleSheet(f"background: {ALERT}; color: white; padding: 2px" * is_error)
        self.is_error = is_error
        self.setText(text)
        self.setVisible(bool(text))


class ColourKey(Note):
    def show_colours(self, colours: dict[str, str]) -> None:
        self.setTextFormat(Qt.TextFormat.RichText)
        entries = (f'<font color="{c}">■</font>&nbsp;{escape(n)}' for n, c in colours.items())
        self.say("  ".join(entries))


class Slider(QWidget):
    """A slider over whole percent, with its value beside it. `value` is a share."""

    def __init__(
        self, value: float, low: float = 0, high: float = 1, tip: str = "", unit: str = ""
    ) -> None:
        super().__init__()
        self._unit = unit
        self.slider, self._label = ignoring_wheel(QSlider)(Qt.Orientation.Horizontal), QLabel()
        self.slider.setRange(round(100 * low), round(100 * high))
        self.changed = self.slider.valueChanged
        self.changed.connect(self._show)
        self._label.setFixedWidth(46)
        self._label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.setLayout(_line(self.slider, self._label))
        self.setToolTip(tip)
        self.value = value
        self._show()

    @property
    def value(self) -> float:
        return float(self.slider.value() / 100)

    @value.setter
    def value(self, share: float) -> None:
        self.slider.setValue(round(100 * share))

    def set_quietly(self, share: float) -> None:
        self.slider.blockSignals(True)
        self.value = share
        self.slider.blockSignals(False)
        self._show()

    def _show(self, *_: object) -> None:
        self._label.setText(
            f"{self.value:.1f} {self._unit}" if self._unit else f"{self.slider.value()} %"
        )


class Dock(QScrollArea):
    """The frame of a tab: it scrolls sooner than clip a control on a small screen."""

    def on_enter(self) -> None:
        """The tab has come to the front."""

    def on_leave(self) -> None:
        """Another tab is about to come to the front."""

    def fill(self, *parts: QWidget, stretching: QWidget | None = None) -> None:
        layout = column(*parts)
        layout.setContentsMargins(6, 4, 6, 4)
        layout.setStretchFactor(stretching, 1) if stretching else layout.addStretch(1)
        content = QWidget()
        content.setLayout(layout)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(DOCK_WIDTH)

    def sizeHint(self) -> QSize:
        return QSize(DOCK_WIDTH, 2000)


def column(*parts: QWidget) -> QVBoxLayout:
    layout = QVBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for part in parts:
        layout.addWidget(part)
    return layout


def stack(*parts: QWidget) -> QWidget:
    widget = QWidget()
    widget.setLayout(column(*parts))
    return widget


def grid(parts: list[QWidget], columns: int) -> QWidget:
    widget = QWidget()
    layout = QGridLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(2)
    for index, part in enumerate(parts):
        layout.addWidget(part, *divmod(index, columns))
    return widget


def _line(first: QWidget, *others: QWidget) -> QHBoxLayout:
    layout = QHBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    layout.addWidget(first, 1)
    for part in others:
        layout.addWidget(part)
    return layout


def row(first: QWidget, *others: QWidget) -> QWidget:
    """The first part takes the spare width."""
    widget = QWidget()
    widget.setLayout(_line(first, *others))
    return widget


def form(fields: dict[str, QWidget] | list[tuple[str, QWidget]]) -> QWidget:
    """A part without a title takes the whole width."""
    widget = QWidget()
    layout = QFormLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setVerticalSpacing(4)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for text, field in fields.items() if isinstance(fields, dict) else fields:
        if not text:
            layout.addRow(field)
            continue
        label = QLabel(text, textFormat=Qt.TextFormat.PlainText)
        label.setMinimumWidth(72)
        layout.addRow(label, field)
    return widget


class Folded(QWidget):
    """Parts that are out of the way until their title is clicked."""

    def __init__(self, title: str, *parts: QWidget) -> None:
        super().__init__()
        self._title, self._content = title, stack(*parts)
        self.header = QPushButton(checkable=True)
        self.header.setStyleSheet("text-align: left; background: transparent; padding-left: 0")
        self.header.setToolTip("Show or hide these controls.")
        self.header.toggled.connect(self._show)
        self.setLayout(column(self.header, self._content))
        self._show(False)

    def _show(self, is_open: bool) -> None:
        self.header.setText(f"{'▾' if is_open else '▸'} {self._title}")
        self._content.setVisible(is_open)


class Ticks(QWidget):
    """Any number of some choices. `value` is the names of those that are ticked."""

    changed = Signal()

    def __init__(self, titles: Mapping[str, str]) -> None:
        super().__init__()
        self.boxes = {name: QCheckBox(title) for name, title in titles.items()}
        self.setLayout(column(grid(list(self.boxes.values()), 2)))
        for box in self.boxes.values():
            box.toggled.connect(self.changed)

    @property
    def value(self) -> list[str]:
        return [name for name, box in self.boxes.items() if box.isChecked()]


class _Choice(QComboBox):
    """A name that is too long loses its remark in brackets, then its middle. Qt would cut its
    end, which is all that tells a model from its adapted copy. The list shows it whole."""

    def paintEvent(self, _: QPaintEvent) -> None:
        self.initStyleOption(option := QStyleOptionComboBox())
        box, field = QStyle.ComplexControl.CC_ComboBox, QStyle.SubControl.SC_ComboBoxEditField
        room = self.style().subControlRect(box, option, field, self).width()
        text = self.currentText() or self.placeholderText()
        if self.fontMetrics().horizontalAdvance(text) > room:
            text = re.sub(r" \([^()]*[a-z][^()]*\)$", "", text)
        option.currentText = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, room)
        painter = QStylePainter(self)
        painter.drawComplexControl(box, option)
        painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)

    def showPopup(self) -> None:
        self.view().setMinimumWidth(self.view().sizeHintForColumn(0) + 30)
        super().showPopup()


def choice(options: Iterable[tuple[str, object]] = (), tip: str = "") -> QComboBox:
    """Pairs of what is shown and what `currentData` returns."""
    box = ignoring_wheel(_Choice)()
    box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.setMinimumContentsLength(6)
    box.setToolTip(tip)
    for text, value in options:
        box.addItem(text, value)
    return box


def resolution_box(unset: str) -> QDoubleSpinBox:
    """Its value is 0 while it shows `unset`."""
    box = ignoring_wheel(QDoubleSpinBox)(decimals=4, maximum=MAX_MPP, singleStep=0.05)
    box.setSuffix(" µm/px")
    box.setSpecialValueText(unset)
    box.setToolTip("About 0.25 for a 40x scan and 0.5 for 20x.")
    box.setKeyboardTracking(False)
    return box


def button(text: str, action: Callable[[], object], tip: str = "") -> QPushButton:
    widget = QPushButton(text)
    widget.setToolTip(tip)
    widget.clicked.connect(lambda *_: action())
    return widget


def small_button(text: str, tip: str, **properties: bool) -> QPushButton:
    """For a crowded row. It leaves the keys with the slide."""
    widget = QPushButton(text, toolTip=tip, focusPolicy=Qt.FocusPolicy.TabFocus, **properties)
    widget.setStyleSheet(
        "QPushButton { padding: 3px 5px; min-width: 14px } QPushButton::menu-indicator { width: 0 }"
        f"QPushButton:checked {{ background: {CHOSEN}; color: white }}"
    )
    return widget


def plain_tip(text: str) -> str:
    """A tooltip in which users' names never become markup."""
    return f"<p style='white-space: pre-wrap'>{escape(text)}</p>"


def scroll_to(part: QWidget) -> None:
    frame = part.parentWidget()
    while frame is not None and not isinstance(frame, Dock):
        frame = frame.parentWidget()
    if frame is not None:
        frame.widget().adjustSize()
        frame.ensureWidgetVisible(part, 0, 0)


def as_pixmap(rgb: RGB) -> QPixmap:
    (height, width, _), data = rgb.shape, rgb.tobytes()
    return QPixmap.fromImage(QImage(data, width, height, 3 * width, QImage.Format.Format_RGB888))


def as_icon(rgb: RGB) -> QIcon:
    return QIcon(as_pixmap(rgb))


def swatch(colour: str, side: int = 12) -> QIcon:
    square = QPixmap(side, side)
    square.fill(QColor(colour))
    return QIcon(square)


def confirm(parent: QWidget, question: str) -> bool:
    answers = QMessageBox.StandardButton
    box = QMessageBox(QMessageBox.Icon.Question, "StainShift", question, parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setStandardButtons(answers.Yes | answers.No)
    box.setDefaultButton(answers.No)
    return bool(box.exec() == answers.Yes)
