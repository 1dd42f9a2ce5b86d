"""What a heatmap says: legend, areas, values under the cursor, hot spots and the vote."""

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem, QWidget

from stainshift.gui.gallery import PatchGallery, Pictured
from stainshift.gui.heatmap.overlay import Look
from stainshift.gui.parts import Note, column, swatch
from stainshift.heatmaps.heatmap import PENDING, QUALITY_NAMES, Heatmap, HotSpot, unlike_in
from stainshift.heatmaps.layers import LAYERS
from stainshift.heatmaps.palette import QUALITY_COLOURS, class_colours
from stainshift.models.calls import call_names
from stainshift.slides.slide import Slide

_LEGEND_ROWS = 8
_ROW_STYLE = "QAbstractItemView::item { padding: 0; margin: 0; height: 17px }"


class Results(QWidget):
    spot_chosen = Signal(object)
    class_chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._spots: list[HotSpot] = []
        self._lists_classes = True
        self.legend = QTreeWidget(rootIsDecorated=False, styleSheet=_ROW_STYLE)
        self.legend.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.legend.setHeaderLabels(["Class", "mm²", "Share", "At cursor"])
        header = self.legend.header()
        header.setStyleSheet("QHeaderView::section { padding: 1px 4px }")
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.legend.itemClicked.connect(self._choose_class)
        self.meaning, self.summary, self.spots_title = Note(), Note(), Note()
        self.spots = PatchGallery()
        self.spots.chosen.connect(lambda index: self.spot_chosen.emit(self._spots[index]))
        self.setLayout(
            column(self.legend, self.meaning, self.summary, self.spots_title, self.spots)
        )

    def show_heatmap(self, heatmap: Heatmap, look: Look, slide: Slide | None) -> None:
        self._lists_classes = not (look.quality or look.layer)
        self.legend.headerItem().setText(0, "Class" if self._lists_classes else "Tissue")
        self.legend.setColumnHidden(3, not self._lists_classes)
        self.meaning.say(LAYERS[look.layer].meaning if look.layer else "")
        if look.quality:
            kinds = heatmap.quality_areas()
            key = {QUALITY_NAMES[kind]: QUALITY_COLOURS[kind] for kind in kinds}
            self._show_areas(key, list(kinds.values()))
        elif look.layer:
            areas = heatmap.layer_areas(look.layer)
            key = dict(zip(areas, LAYERS[look.layer].colours, strict=True))
            self._show_areas(key, list(areas.values()))
        else:
            names = call_names(heatmap.classes)
            key = dict(zip(names, class_colours(names), strict=True))
            self._show_areas(key, list(heatmap.class_areas().values()))
        remarks = " ".join(_remarks(heatmap, is_running=look.preview))
        self.summary.say(remarks, is_error=heatmap.is_incomplete or bool(unlike_in(heatmap.shift)))
        name = look.name or heatmap.shown_class
        self._show_spots(
            heatmap,
            None if look.preview or not self._lists_classes or heatmap.is_incomplete else name,
            look.threshold or 0.5,
            slide,
        )

    def show_cursor(self, values: dict[str, float] | None) -> None:
        for index in range(self.legend.topLevelItemCount()):
            item = self.legend.topLevelItem(index)
            value = (values or {}).get(item.text(0))
            item.setText(3, "–" if value is None else f"{100 * value:.0f} %")

    def _show_areas(self, key: dict[str, str], areas: list[float]) -> None:
        """`areas` is empty if none can be given."""
        count = self.legend.topLevelItemCount()
        if [self.legend.topLevelItem(i).text(0) for i in range(count)] != list(key):
            self._list(key)
        total = sum(areas) or 1
        for index in range(len(key)):
            item = self.legend.topLevelItem(index)
            item.setText(1, f"{areas[index]:.{2 if total > 5 else 3}f}" if areas else "–")
            item.setText(2, f"{100 * areas[index] / total:.0f} %" if areas else "–")

    def _list(self, key: dict[str, str]) -> None:
        self.legend.clear()
        for name, colour in key.items():
            item = QTreeWidgetItem(self.legend, [name, "", "", "–"])
            item.setIcon(0, swatch(colour))
            for number in (1, 2, 3):
                item.setTextAlignment(number, Qt.AlignmentFlag.AlignRight)
        rows = self.legend.sizeHintForRow(0) * min(len(key), _LEGEND_ROWS)
        self.legend.setFixedHeight(rows + self.legend.header().sizeHint().height() + 6)

    def _show_spots(
        self, heatmap: Heatmap, name: str | None, threshold: float, slide: Slide | None
    ) -> None:
        self._spots = heatmap.hot_spots(name, threshold) if name else []
        title = f"Hot spots of {name} (click to go there)"
        none = f"No patch reaches {100 * threshold:.0f} % for {name}."
        self.spots_title.say((title if self._spots else none) if name else "")
        self.spots.show_patches([_pictured(spot, slide) for spot in self._spots])

    def _choose_class(self, item: QTreeWidgetItem, _: int) -> None:
        if self._lists_classes:
            self.class_chosen.emit(item.text(0))


def _remarks(heatmap: Heatmap, is_running: bool) -> list[str]:
    remarks = []
    if left := heatmap.count(PENDING):
        unfinished = f"Unfinished: {left} patches were not scored."
        remarks.append(
            "Preview: coarse areas are still being refined." if is_running else unfinished
        )
    elif found := heatmap.slide_probabilities():
        ranked = sorted(found, key=found.__getitem__, reverse=True)[:3]
        shares = ", ".join(f"{name} {100 * found[name]:.0f} %" for name in ranked)
        remarks.append(f"The whole slide: {shares}.")
    elif heatmap.votes and not heatmap.is_incomplete:
        remarks.append(f"Majority vote for the slide: {heatmap.vote() or 'a tie'}.")
    return remarks + heatmap.remarks()


def _pictured(spot: HotSpot, slide: Slide | None) -> Pictured:
    area = f"{spot.area_mm2:.{3 if spot.area_mm2 < 10 else 1}f} mm²"
    tip = f"The most probable patch, at {100 * spot.probability:.0f} %, of an area of {area}."
    return Pictured((lambda: slide) if slide else None, spot.box, area, tip)
