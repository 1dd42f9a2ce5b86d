"""A cohort's slides as a sortable list."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QColor, QIcon, QImage, QPixmap
from qtpy.QtWidgets import QHeaderView, QSizePolicy, QTreeWidget, QTreeWidgetItem

from stainshift.gui.parts import ALERT
from stainshift.heatmaps.palette import first_malignant
from stainshift.jobs.ledger import FAILED, Row
from stainshift.slides.pixels import RGB
from stainshift.slides.slide import slide_stem

THUMBNAIL = 40
SLIDE, STATUS, RESULT, SHIFT = range(4)


class _Line(QTreeWidgetItem):
    row: Row
    order: Sequence[Any] = ("", "", ("", 0.0), 0.0)

    def __lt__(self, other: Any) -> bool:
        column = self.treeWidget().sortColumn()
        return bool(self.order[column] < other.order[column])

    def show_row(self, row: Row) -> None:
        self.row, (result, share), shift = row, _result(row), float(row.get("shift") or -1)
        name, status = slide_stem(Path(row["path"])), row["status"].capitalize()
        self.order = name.casefold(), status, (result, share), shift
        self.setToolTip(SLIDE, f"<p>{escape(row['path'])}</p>")
        shown = result + f"\n{100 * share:.0f} %" * (share >= 0)
        for column, text in enumerate((name, status, shown, f"{shift:.1f}" * (shift >= 0))):
            self.setText(column, text)
        for column, is_alert in ((STATUS, row["status"] == FAILED), (SHIFT, shift > 1)):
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
        for column, width in ((STATUS, 54), (RESULT, 76), (SHIFT, 46)):
            self.setColumnWidth(column, width)
        self.sortByColumn(SHIFT, Qt.SortOrder.DescendingOrder)
        self.itemClicked.connect(self._choose)
        self.itemActivated.connect(self._choose)

    def show_rows(self, rows: Sequence[Row]) -> None:
        self.setSortingEnabled(False)
        if {row["path"] for row in rows} != set(self.lines):
            self.clear()
            self.lines = {row["path"]: _Line(self) for row in rows}
        for row in rows:
            self.lines[row["path"]].show_row(row)
            self.lines[row["path"]].setIcon(SLIDE, self._icons.get(row["path"], QIcon()))
        self.setSortingEnabled(True)

    @property
    def without_thumbnails(self) -> list[str]:
        return [path for path in self.lines if path not in self._icons]

    def show_thumbnails(self, thumbnails: Sequence[tuple[str, RGB]]) -> None:
        for path, rgb in thumbnails:
            if path in self.lines and path not in self._icons:
                (height, width, _), data = rgb.shape, np.ascontiguousarray(rgb).tobytes()
                image = QImage(data, width, height, 3 * width, QImage.Format.Format_RGB888)
                self._icons[path] = QIcon(QPixmap.fromImage(image))
                self.lines[path].setIcon(SLIDE, self._icons[path])

    def _choose(self, line: _Line, _: int) -> None:
        self.chosen.emit(line.row)


def _result(row: Row) -> tuple[str, float]:
    """The vote, or else the share of the malignant class, or else that of the largest."""
    areas = {name[4:]: float(area) for name, area in row.items() if name[:4] == "mm2_" and area}
    if not areas:
        return "", -1
    name = row.get("vote") or first_malignant(list(areas)) or max(areas, key=areas.__getitem__)
    return name, areas.get(name, 0) / (sum(areas.values()) or 1)
