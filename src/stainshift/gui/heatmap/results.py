"""What a heatmap says: legend, areas, values under the cursor, hot spots and the vote."""

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from stainshift.gui.gallery import PatchGallery, Pictured
from stainshift.gui.heatmap.reading import Reading
from stainshift.gui.parts import Note, column, swatch
from stainshift.heatmaps.heatmap import HotSpot
from stainshift.slides.slide import Slide

_MIN_ROWS, _MAX_ROWS = 3, 12
_ROW_STYLE = "QAbstractItemView::item { padding: 0; margin: 0; height: 17px }"


class Results(QWidget):
    spot_chosen = Signal(object)
    class_chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._spots: list[HotSpot] = []
        self._lists_classes = True
        self._shown_class: str | None = None
        self.legend = QTreeWidget(rootIsDecorated=False, styleSheet=_ROW_STYLE)
        self.legend.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.legend.setHeaderLabels(["Class", "mm²", "Share", "At cursor"])
        header = self.legend.header()
        header.setStyleSheet("QHeaderView::section { padding: 1px 4px }")
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.legend.itemClicked.connect(self._choose_class)
        self.legend.setToolTip(
            "The tissue in which each class is the most likely. Click to show one."
        )
        self.summary, self.spots_title = Note(), Note()
        self.spots = PatchGallery()
        self.spots.chosen.connect(lambda index: self.spot_chosen.emit(self._spots[index]))
        self.setLayout(column(self.summary, self.spots_title, self.spots, self.legend))

    def show_reading(self, reading: Reading, slide: Slide | None) -> None:
        self._lists_classes = reading.shown.is_of_classes
        self.legend.headerItem().setText(0, "Class" if self._lists_classes else "Tissue")
        self.legend.setColumnHidden(3, not self._lists_classes)
        self._show_areas(reading.colours, reading.areas)
        self._shown_class = reading.shown.name
        self._reveal_shown_class()
        self.summary.say(reading.remarks, is_error=reading.is_doubtful)
        self.spots_title.say(reading.spots_title)
        self._spots = reading.spots
        self.spots.show_patches([_pictured(spot, slide) for spot in self._spots])

    def show_cursor(self, values: dict[str, float] | None) -> None:
        for index in range(self.legend.topLevelItemCount()):
            item = self.legend.topLevelItem(index)
            value = (values or {}).get(item.text(0))
            item.setText(3, "–" if value is None else f"{100 * value:.0f} %")

    def grow_table(self, pixels: int) -> None:
        """Or shrink it, as far as its rows allow."""
        count, row = self.legend.topLevelItemCount(), self.legend.sizeHintForRow(0)
        frame = self.legend.header().sizeHint().height() + 6
        fitting = (self.legend.maximumHeight() + pixels - frame) // row
        height = frame + row * min(max(fitting, _MIN_ROWS), _MAX_ROWS, count)
        if height != self.legend.maximumHeight():
            self.legend.setFixedHeight(height)
            self._reveal_shown_class()

    def _reveal_shown_class(self) -> None:
        for item in self.legend.findItems(self._shown_class or "", Qt.MatchFlag.MatchExactly):
            self.legend.scrollToItem(item)

    def _show_areas(self, key: dict[str, str | None], areas: dict[str, float]) -> None:
        count = self.legend.topLevelItemCount()
        if [self.legend.topLevelItem(i).text(0) for i in range(count)] != list(key):
            self._list(key)
        total = sum(areas.values()) or 1
        for index, name in enumerate(key):
            item = self.legend.topLevelItem(index)
            item.setText(1, f"{areas[name]:.{2 if total > 5 else 3}f}" if areas else "–")
            item.setText(2, f"{100 * areas[name] / total:.0f} %" if areas else "–")

    def _list(self, key: dict[str, str | None]) -> None:
        self.legend.clear()
        for name, colour in key.items():
            item = QTreeWidgetItem(self.legend, [name, "", "", "–"])
            item.setIcon(0, swatch(colour or "transparent"))
            for number in (1, 2, 3):
                item.setTextAlignment(number, Qt.AlignmentFlag.AlignRight)
        self.grow_table(0)

    def _choose_class(self, item: QTreeWidgetItem, _: int) -> None:
        if self._lists_classes:
            self.class_chosen.emit(item.text(0))


def _pictured(spot: HotSpot, slide: Slide | None) -> Pictured:
    length = f"{spot.longest_diameter_mm:.{2 if spot.longest_diameter_mm < 1 else 1}f} mm"
    tip = (
        f"The most probable patch, at {100 * spot.probability:.0f} %, of {spot.area_mm2:.3f} mm². "
        f"The longest diameter, {length}, follows whole patches: measure it yourself to stage."
    )
    return Pictured((lambda: slide) if slide else None, spot.box, length, tip)
