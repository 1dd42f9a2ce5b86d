"""Choosing DATA: a slide, a folder or a table."""

from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QMenu, QPushButton, QWidget

from stainshift.gui.parts import choice, column, row
from stainshift.samples.cohort import sample_tables


class DataPicker(QWidget):
    """`nothing` is the text for choosing no data."""

    changed = Signal()

    def __init__(self, nothing: str, tip: str = "") -> None:
        super().__init__()
        self.box = choice([(nothing, "")], tip)
        for name, path in sample_tables().items():
            self.box.addItem(f"Samples: {name}", str(path))
        other = QPushButton("Other")
        other.setMenu(menu := QMenu(other))
        menu.addAction("A folder of slides or tiles…", self._browse_folder)
        menu.addAction("A table, or one slide…", self._browse_file)
        self.setLayout(column(row(self.box, other)))
        self.box.currentIndexChanged.connect(self._announce)

    @property
    def path(self) -> Path | None:
        return Path(self.box.currentData()) if self.box.currentData() else None

    def choose(self, path: Path | None) -> None:
        if path and self.box.findData(str(path)) < 0:
            self.box.addItem(path.name, str(path))
        self.box.setCurrentIndex(self.box.findData(str(path or "")))

    def _announce(self, *_: object) -> None:
        self.changed.emit()

    def _browse_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "A folder of slides or tiles"):
            self.choose(Path(name))

    def _browse_file(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "A CSV or Excel table, or a slide")[0]:
            self.choose(Path(name))
