"""A cohort's slides as a sortable table."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt, Signal
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QHeaderView, QSizePolicy, QTableView

from stainshift.gui.parts import ALERT
from stainshift.gui.workspace.state import result_of
from stainshift.jobs.summary import FAILED, INCOMPLETE, Row
from stainshift.slides.slide import slide_stem

SLIDE, RESULT, SHIFT = range(3)
_COLUMNS = {
    "Slide": "Click a slide to see it with its map, its quality map and its hot spots.",
    "Result": "The class to look at first, and its share of the tissue.",
    "Shift": "Above 1, the slide is unlike the model’s training data, so check its map.",
}
_Role = Qt.ItemDataRole


class Line(NamedTuple):
    """A row as it is shown and sorted."""

    row: Row
    path: Path
    texts: tuple[str, str, str]
    order: tuple[str, tuple[str, float], float]
    alerts: tuple[bool, bool, bool]

    @classmethod
    def of(cls, row: Row) -> "Line":
        path = Path(str(row["path"])).absolute()
        name, status = slide_stem(path), str(row["status"]).capitalize()
        result, shift = result_of(row), float(row.get("shift") or -1)
        has_failed = row["status"] in (FAILED, INCOMPLETE)
        text = f"{result[0]} {100 * result[1]:.0f} %" if result else status
        text = f"{status}: {text}" if result and has_failed else text
        texts = name, text, f"{shift:.1f}" * (shift >= 0)
        order = name.casefold(), result or (status, 0), shift
        return cls(row, path, texts, order, (False, has_failed, shift > 1))


class _Lines(QAbstractTableModel):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Line] = []

    def rowCount(self, _: QModelIndex | None = None) -> int:
        return len(self.lines)

    def columnCount(self, _: QModelIndex | None = None) -> int:
        return len(_COLUMNS)

    def headerData(self, column: int, side: Qt.Orientation, role: int) -> str | None:
        if side == Qt.Orientation.Vertical:
            return None
        title, tip = list(_COLUMNS.items())[column]
        return {_Role.DisplayRole: title, _Role.ToolTipRole: tip}.get(role)

    def data(self, index: QModelIndex, role: int = _Role.DisplayRole) -> object:
        line, column = self.lines[index.row()], index.column()
        if role == _Role.ToolTipRole:
            return f"<p>{escape(str(line.row['error'] or line.row['path']))}</p>"
        if line.alerts[column] and role in (_Role.BackgroundRole, _Role.ForegroundRole):
            return QColor(ALERT if role == _Role.BackgroundRole else "white")
        return line.texts[column] if role == _Role.DisplayRole else None

    def sort(self, column: int, order: Qt.SortOrder) -> None:
        self.beginResetModel()
        is_descending = order == Qt.SortOrder.DescendingOrder
        self.lines.sort(key=lambda line: line.order[column : column + 1], reverse=is_descending)
        self.endResetModel()


class SlideTable(QTableView):
    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._lines = _Lines()
        self.setModel(self._lines)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(22)
        self.setShowGrid(False)
        self.setCornerButtonEnabled(False)
        self.setWordWrap(False)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setToolTip(_COLUMNS["Slide"])
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setMinimumHeight(110)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.horizontalHeader().setStyleSheet("QHeaderView::section { padding: 1px 4px }")
        self.horizontalHeader().setStretchLastSection(False)
        self.horizontalHeader().setSectionResizeMode(SLIDE, QHeaderView.ResizeMode.Stretch)
        for column, width in ((RESULT, 120), (SHIFT, 50)):
            self.setColumnWidth(column, width)
        self.sortByColumn(SHIFT, Qt.SortOrder.DescendingOrder)
        self.setSortingEnabled(True)
        self.clicked.connect(self._choose)
        self.activated.connect(self._choose)

    @property
    def lines(self) -> list[Line]:
        return self._lines.lines

    def show_lines(self, lines: Sequence[Line]) -> None:
        header, position = self.horizontalHeader(), self.verticalScrollBar().value()
        self._lines.lines = list(lines)
        self._lines.sort(header.sortIndicatorSection(), header.sortIndicatorOrder())
        self.verticalScrollBar().setValue(position)

    def _choose(self, index: QModelIndex) -> None:
        self.chosen.emit(self.lines[index.row()].row)
