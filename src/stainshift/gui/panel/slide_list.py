"""The workspace's slides, each with its thumbnail, status, result and shift."""

import re
from collections import Counter
from collections.abc import Callable

from qtpy.QtCore import QAbstractListModel, QModelIndex, QPoint, QRect, QSize, Qt, QTimer, Signal
from qtpy.QtGui import QColor, QIcon, QPainter, QPalette
from qtpy.QtWidgets import (
    QLineEdit,
    QListView,
    QMenu,
    QSizePolicy,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QWidget,
)

from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.parts import ALERT, as_icon, choice, column, plain_tip, row
from stainshift.gui.tasks import TaskBar, in_widget_words
from stainshift.gui.workspace.state import SlideEntry
from stainshift.jobs.summary import DONE, FAILED, INCOMPLETE
from stainshift.jobs.thumbnails import Thumbnails, iter_thumbnails
from stainshift.slides.pixels import RGB, fitted_into

THUMBNAIL, _PADDING, _SETTLE_MS = 46, 3, 250
_STATUSES = {"": "Not scored", DONE: "Scored", FAILED: "Failed", INCOMPLETE: "Damaged"}


def _by_name(entry: SlideEntry) -> list[str | int]:
    """Slide 2 comes before slide 10."""
    parts = re.split(r"(\d{1,18})", entry.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _by_result(entry: SlideEntry) -> tuple[bool, str, float]:
    name, share = entry.result or ("", 0)
    return not name, name, -share


_ORDERS: dict[str, Callable[[SlideEntry], object]] = {
    "By name": _by_name,
    "By result": _by_result,
    "By shift": lambda entry: 1 if entry.shift is None else -entry.shift,
    "By status": lambda entry: status_of(entry),
}


def status_of(entry: SlideEntry) -> str:
    return _STATUSES.get(entry.status, entry.status.capitalize())


def result_text(entry: SlideEntry) -> str:
    if not entry.result:
        return ""
    name, share = entry.result
    # A small focus must not read as none.
    return f"{'< 1' if 0 < share < 0.01 else round(100 * share)} % {name}"


class _Model(QAbstractListModel):
    def __init__(self) -> None:
        super().__init__()
        self.entries: list[SlideEntry] = []
        self.names = Counter[str]()
        self.icons: dict[str, QIcon | None] = {}

    def rowCount(self, _: QModelIndex | None = None) -> int:
        return len(self.entries)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        entry = self.entries[index.row()]
        if role == Qt.ItemDataRole.AccessibleTextRole:
            return ", ".join(filter(None, (entry.name, status_of(entry), result_text(entry))))
        if role != Qt.ItemDataRole.ToolTipRole:
            return None
        lines = [
            str(entry.path),
            in_widget_words(entry.error or str(entry.summary.get("error") or "")),
        ]
        if entry.result:
            lines.append(f"{result_text(entry)}, by the model {entry.summary.get('model')}.")
        if entry.shift is not None:
            lines.append("A shift above 1 means that it is unlike the model’s training slides.")
        return plain_tip("\n".join(filter(None, lines)))


class _Painter(QStyledItemDelegate):
    def sizeHint(self, option: QStyleOptionViewItem, _: QModelIndex) -> QSize:
        return QSize(0, max(THUMBNAIL, 3 * option.fontMetrics.height()) + 2 * _PADDING)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex) -> None:
        super().paint(painter, option, index)
        model, metrics = self.parent().model(), option.fontMetrics
        entry = model.entries[index.row()]
        area = option.rect.adjusted(_PADDING, _PADDING, -_PADDING, -_PADDING)
        picture = QRect(area.left(), area.top(), THUMBNAIL, area.height())
        if icon := model.icons.get(str(entry.path)):
            icon.paint(painter, picture)
        else:
            painter.fillRect(picture, QColor(128, 128, 128, 50))
        left = picture.right() + 2 * _PADDING

        def write(text: str, line: int, x: int = left, is_alert: bool = False) -> None:
            mode = Qt.TextElideMode.ElideRight if line else Qt.TextElideMode.ElideMiddle
            text = metrics.elidedText(text, mode, area.right() - x)
            top = area.top() + line * area.height() // 3
            box = QRect(x, top, metrics.horizontalAdvance(text) + 1, area.height() // 3)
            if is_alert:
                painter.fillRect(box.adjusted(-2, 0, 2, 0), QColor(ALERT))
            ink = option.palette.color(QPalette.ColorRole.Text)
            painter.setPen(QColor("white") if is_alert else ink)
            painter.drawText(box, Qt.AlignmentFlag.AlignVCenter, text)

        painter.save()
        painter.setPen(QColor(128, 128, 128, 90))
        painter.drawLine(option.rect.bottomLeft(), option.rect.bottomRight())
        write(f"{entry.path.parent.name}/" * (model.names[entry.name] > 1) + entry.name, 0)
        painter.setOpacity(1 if entry.status else 0.6)
        write(status_of(entry), 1, is_alert=entry.status in (FAILED, INCOMPLETE))
        write(result_text(entry), 2)
        if entry.shift is not None:
            text = f"shift {entry.shift:.1f}"
            write(text, 1, area.right() - metrics.horizontalAdvance(text) - 3, entry.shift > 1)
        painter.restore()


class SlideList(QWidget):
    beside_wanted = Signal(object)  # an entry

    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current, self.model = current, _Model()
        self.search = QLineEdit(placeholderText="Find a slide", clearButtonEnabled=True)
        self.search.setToolTip("Lists only the slides that have this in their name.")
        self.order = choice(((name, name) for name in _ORDERS), "The order of the list.")
        self.order.setMinimumContentsLength(4)
        self.view = QListView(uniformItemSizes=True, textElideMode=Qt.TextElideMode.ElideNone)
        self.view.setToolTip("Click a slide to open it, or right-click for more.")
        self.view.setModel(self.model)
        self.view.setItemDelegate(_Painter(self.view))
        self.view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.view.setMinimumHeight(THUMBNAIL + 4 * _PADDING)
        self.view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.view.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.thumbnails = TaskBar(interval_ms=50, is_quiet=True)
        self.setLayout(column(row(self.search, self.order), self.view, self.thumbnails))
        self.layout().setStretchFactor(self.view, 1)

        self._settling = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._settling.timeout.connect(self._ask_for_thumbnails)
        self._settling.timeout.connect(self._read_ahead)
        self.view.verticalScrollBar().valueChanged.connect(lambda: self._settling.start())
        self.view.verticalScrollBar().rangeChanged.connect(lambda: self._settling.start())
        self.view.clicked.connect(self._open_row)
        self.view.activated.connect(self._open_row)
        self.view.customContextMenuRequested.connect(self._show_menu)
        self.search.textChanged.connect(self._list)
        self.order.currentIndexChanged.connect(self._list)
        current.workspace.listed.connect(self._list)
        current.workspace.updated.connect(self._repaint)
        current.changed.connect(self._mark_current)
        current.overview_read.connect(self._show_overview)
        current.tasks.busy_changed.connect(self._mark_current)
        self._list()

    def neighbour(self, offset: int) -> SlideEntry | None:
        """Counted from the slide that was last asked for, so that a broken one can be passed."""
        entries, wanted = self.model.entries, self._current.wanted
        index = entries.index(wanted) + offset if wanted in entries else offset - 1
        return entries[index] if 0 <= index < len(entries) else None

    def step(self, offset: int) -> None:
        if entry := self.neighbour(offset):
            self._current.open(entry.path)

    def remove(self, entries: list[SlideEntry]) -> None:
        if self._current.wanted in entries:
            self._current.tasks.abandon()
        if self._current.entry in entries:
            self._current.close()
        self._current.workspace.remove(entries)

    def _list(self, *_: object) -> None:
        """Results that arrive do not reorder it, or a slide would move from under the pointer."""
        text, listed = self.search.text().casefold(), self._current.workspace.entries.values()
        entries = sorted((each for each in listed if text in each.name.casefold()), key=_by_name)
        self.model.beginResetModel()
        self.model.entries = sorted(entries, key=_ORDERS[self.order.currentData()])  # type: ignore[arg-type]
        self.model.names = Counter(each.name for each in entries)
        self.model.endResetModel()
        self._mark_current()
        self._settling.start()

    def _repaint(self) -> None:
        self.view.viewport().update()

    def _show_overview(self, rgb: RGB) -> None:
        assert self._current.entry
        self._show_thumbnails([(str(self._current.entry.path), fitted_into(rgb, 2 * THUMBNAIL))])
        self._settling.start()

    def _mark_current(self, *_: object) -> None:
        if (wanted := self._current.wanted) in self.model.entries:
            self.view.setCurrentIndex(self.model.index(self.model.entries.index(wanted)))
        self._repaint()

    def _open_row(self, index: QModelIndex) -> None:
        entry, current = self.model.entries[index.row()], self._current
        if entry is not current.entry or current.tasks.is_busy:
            current.open(entry.path)

    def _show_menu(self, point: QPoint) -> None:
        menu, index = QMenu(self), self.view.indexAt(point)
        if index.isValid():
            entry = self.model.entries[index.row()]
            beside = menu.addAction("Show beside the current slide")
            beside.triggered.connect(lambda: self.beside_wanted.emit(entry))
            beside.setEnabled(self._current.entry not in (None, entry))
            menu.addAction("Take off the list", lambda: self.remove([entry]))
        menu.addAction("Clear the list", lambda: self.remove(self.model.entries))
        menu.aboutToHide.connect(self._mark_current)
        menu.aboutToHide.connect(menu.deleteLater)
        menu.popup(self.view.viewport().mapToGlobal(point))

    def _ask_for_thumbnails(self) -> None:
        """Only for the rows in sight, and a few more."""
        first = max(0, self.view.indexAt(QPoint(1, 1)).row())
        rows = self.model.entries[first : first + self.view.height() // THUMBNAIL + 2]
        paths = (str(each.path) for each in rows if each is not self._current.wanted)
        wanted = [path for path in paths if path not in self.model.icons]
        if wanted and not self.thumbnails.is_busy and self.isVisible():
            self.thumbnails.start(
                "Reading thumbnails",
                lambda: iter_thumbnails(wanted, 2 * THUMBNAIL),
                lambda _: self._settling.start(),
                self._show_thumbnails,
            )

    def _read_ahead(self) -> None:
        """Only a slide that has given a thumbnail, and so does not crash its decoder."""
        if (entry := self.neighbour(1)) and self.model.icons.get(str(entry.path)):
            self._current.read_ahead(entry)

    def _show_thumbnails(self, thumbnails: Thumbnails) -> None:
        for path, rgb in thumbnails:
            if not self.model.icons.get(path):
                self.model.icons[path] = None if rgb is None else as_icon(rgb)
        self._repaint()

    def resizeEvent(self, _: object) -> None:
        """The parts below the list change with the slide, and could push its row out of sight."""
        self.view.scrollTo(self.view.currentIndex())

    def showEvent(self, _: object) -> None:
        self._settling.start()
