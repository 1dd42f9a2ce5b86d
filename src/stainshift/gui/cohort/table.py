"""A cohort's slides as a sortable list."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QColor, QIcon
from qtpy.QtWidgets import QHeaderView, QSizePolicy, QTreeWidget, QTreeWidgetItem

from stainshift.gui.parts import ALERT, as_icon
from stainshift.heatmaps.palette import first_malignant
from stainshift.jobs.summary import FAILED, INCOMPLETE, Row
from stainshift.slides.pixels import RGB
from stainshift.slides.slide import slide_stem

THUMBNAIL = 40
SLIDE, STATUS, RESULT, SHIFT = range(4)


class _Line(QTreeWidgetItem):
    row: Row
    order: tuple[str, str, tuple[str, float], float] = ("", "", ("", 0.0), 0.0)

    def __lt__(self, other: QTreeWidgetItem) -> bool:
        assert isinstance(other, _Line)
        column = self.treeWidget().sortColumn()
        return self.order[column : column + 1] < other.order[column : column + 1]

    def show_row(self, row: Row) -> None:
        self.row, (result, share), shift = row, _result(row), float(row.get("shift") or -1)
        name, status = slide_stem(Path(str(row["path"]))), str(row["status"]).capitalize()
        self.order = name.casefold(), status, (result, share), shift
        self.setToolTip(SLIDE, f"<p>{escape(str(row['path']))}</p>")
        self.setToolTip(STATUS, f"<p>{escape(str(row['error']))}</p>" if row["error"] else "")
        shown = result + f"\n{100 * share:.0f} %" * (share >= 0)
        for column, text in enumerate((name, status, shown, f"{shift:.1f}" * (shift >= 0))):
            self.setText(column, text)
        has_failed = row["status"] in (FAILED, INCOMPLETE)
        for column, is_alert in ((STATUS, has_failed), (SHIFT, shift > 1)):
            self.setData(
                column, Qt.ItemDataRole.BackgroundRole, QColor(ALERT) if is_alert else None
            )
            self.setData(
                column, Qt.ItemDataRole.ForegroundRole, QColor("white") if is_alert else None
            )


class SlideTable(QTreeWidget):
    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, _Line] = {}
        self._icons: dict[str, QIcon] = {}
        self.setHeaderLabels(["Slide", "Status", "Result", "Shift"])
        self.headerItem().setToolTip(SHIFT, "Above 1, it is unlike the model’s training data.")
        self.setRootIsDecorated(False)
        self.setIconSize(QSize(THUMBNAIL, THUMBNAIL))
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setMinimumHeight(4 * THUMBNAIL)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.header().setStyleSheet("QHeaderView::section { padding: 1px 4px }")
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(SLIDE, QHeaderView.ResizeMode.Stretch)
        status = self.fontMetrics().horizontalAdvance(INCOMPLETE.capitalize()) + 12
        for column, width in ((STATUS, status), (RESULT, 76), (SHIFT, 46)):
            self.setColumnWidth(column, width)
        self.sortByColumn(SHIFT, Qt.SortOrder.DescendingOrder)
        self.itemClicked.connect(self._choose)
        self.itemActivated.connect(self._choose)

    def show_rows(self, rows: Sequence[Row]) -> None:
        self.setSortingEnabled(False)
        by_path = {str(row["path"]): row for row in rows}
        if by_path.keys() != self.lines.keys():
            self.clear()
            self.lines = {path: _Line(self) for path in by_path}
        for path, row in by_path.items():
            self.lines[path].show_row(row)
            self.lines[path].setIcon(SLIDE, self._icons.get(path, QIcon()))
        self.setSortingEnabled(True)

    @property
    def without_thumbnails(self) -> list[str]:
        return [path for path in self.lines if path not in self._icons]

    def show_thumbnails(self, thumbnails: Sequence[tuple[str, RGB]]) -> None:
        for path, rgb in thumbnails:
            if path in self.lines and path not in self._icons:
                self._icons[path] = as_icon(rgb)
                self.lines[path].setIcon(SLIDE, self._icons[path])

    def _choose(self, line: _Line, _: int) -> None:
        self.chosen.emit(line.row)


def _result(row: Row) -> tuple[str, float]:
    """The vote, or else the share of the malignant class, or else that of the largest. With
    attention pooling, the slide's probability stands in for the share."""
    if chances := {
        n[5:]: float(p) for n, p in row.items() if n[:5] == "prob_" and p not in ("", None)
    }:
        name = first_malignant(list(chances)) or str(row["vote"])
        return name, chances.get(name, 0)
    areas = {name[4:]: float(area) for name, area in row.items() if name[:4] == "mm2_" and area}
    if not areas:
        return "Damaged" if row["status"] == INCOMPLETE else "", -1
    largest = max(areas, key=areas.__getitem__)
    name = str(row.get("vote") or first_malignant(list(areas)) or largest)
    return name, areas.get(name, 0) / (sum(areas.values()) or 1)
