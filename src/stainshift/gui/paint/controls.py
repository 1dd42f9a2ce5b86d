"""The classes and the tools."""

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QButtonGroup,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QSpinBox,
    QWidget,
)

from stainshift.gui.paint.canvas import BRUSH, ERASE, MAP_OPACITY, MOVE, OUTLINE, SIMILAR
from stainshift.gui.parts import (
    Slider,
    button,
    column,
    form,
    grid,
    ignoring_wheel,
    row,
    stack,
    swatch,
)
from stainshift.heatmaps.palette import class_colours

_TOOLS = {
    BRUSH: "Drag over tissue of the chosen class. Hold the space bar to move the slide.",
    OUTLINE: "Drag around an area of the chosen class.",
    ERASE: "Drag over strokes to take them away.",
    MOVE: "Drag to move the slide. The mouse wheel zooms with every tool.",
    SIMILAR: "Click a patch to see the patches that look most like it.",
}
_STYLE = (
    "QPushButton { padding: 4px 2px } QPushButton:checked { background: #007acc; color: white }"
)
_ROW_STYLE = "QAbstractItemView::item { padding: 0; margin: 0; height: 18px }"


class Controls(QWidget):
    """`named` gives a class's index, which is past the last for a new one, and its name."""

    changed, named, undo_asked = Signal(), Signal(int, str), Signal()

    def __init__(self) -> None:
        super().__init__()
        self.classes = QListWidget(styleSheet=_ROW_STYLE)
        self.classes.setToolTip("Click the class to paint. Double-click to rename it.")
        self.classes.setFixedHeight(62)
        self.add_button = button("Add class", self._add, "Add a class, and type its name.")
        self.undo_button = button(
            "Undo", self.undo_asked.emit, "Take back the last stroke on this slide (Ctrl+Z)."
        )
        self.tools, group = dict[str, QPushButton](), QButtonGroup(self)
        for name, tip in _TOOLS.items():
            self.tools[name] = QPushButton(name, checkable=True, toolTip=tip, styleSheet=_STYLE)
            group.addButton(self.tools[name])
        self.tools[BRUSH].setChecked(True)
        self.brush = ignoring_wheel(QSpinBox)(minimum=1, maximum=50, prefix="Size ")
        self.brush.setToolTip("The width of the brush, in patches.")
        self.opacity = Slider(MAP_OPACITY, tip="How strongly the model’s map covers the tissue.")
        self.setLayout(
            column(
                row(self.classes, stack(self.add_button, self.undo_button)),
                grid(list(self.tools.values()), len(self.tools)),
                row(form({"Map": self.opacity}), self.brush),
            )
        )
        group.buttonClicked.connect(self._announce)
        self.brush.valueChanged.connect(self._announce)
        self.classes.itemClicked.connect(self._choose_class)
        self.classes.currentRowChanged.connect(self._choose_class)
        self.classes.itemChanged.connect(self._rename)

    @property
    def tool(self) -> str:
        return next(name for name, each in self.tools.items() if each.isChecked())

    @property
    def label(self) -> int:
        return int(max(0, self.classes.currentRow()) + 1)

    def show_classes(self, names: list[str]) -> None:
        self.classes.blockSignals(True)
        while self.classes.count() > len(names):
            self.classes.takeItem(len(names))
        for index, (name, colour) in enumerate(zip(names, class_colours(names), strict=True)):
            item = self.classes.item(index) or QListWidgetItem(self.classes)
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
            item.setText(name)
            item.setIcon(swatch(colour))
        self.classes.setCurrentRow(self.label - 1)
        self.classes.blockSignals(False)

    def _add(self) -> None:
        count = self.classes.count()
        self.named.emit(count, f"class {count + 1}")
        if self.classes.count() > count:
            self.classes.setCurrentRow(count)
            self.classes.editItem(self.classes.item(count))

    def _rename(self, item: QListWidgetItem) -> None:
        self.named.emit(self.classes.row(item), item.text())

    def _choose_class(self, *_: object) -> None:
        if self.tool not in (BRUSH, OUTLINE):
            self.tools[BRUSH].setChecked(True)
        self.changed.emit()

    def _announce(self, *_: object) -> None:
        self.changed.emit()
