"""Choosing DATA: a slide, a folder or a table."""

from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QMenu, QPushButton, QWidget

from stainshift.gui.parts import Note, choice, column, resolution_box, row
from stainshift.gui.slide_table import listed_items, table_of
from stainshift.gui.workspace.state import Workspace
from stainshift.samples.cohort import is_sample, sample_tables


class DataPicker(QWidget):
    """`nothing` is the text for choosing no data."""

    changed = Signal()

    def __init__(self, nothing: str, tip: str = "") -> None:
        super().__init__()
        self.box = choice([(nothing, "")], tip)
        for name, path in sample_tables().items():
            self.box.addItem(f"Samples: {name}", str(path))
        other = QPushButton("Other", toolTip="Choose a folder, a table or a slide.")
        self._menu = menu = QMenu(other)
        other.setMenu(menu)
        menu.addAction("A folder of slides or tiles…", self._browse_folder)
        menu.addAction("A table, or one slide…", self._browse_file)
        self.resolution = resolution_box("Resolution: as recorded")
        self.warning = Note()
        self.setLayout(column(row(self.box, other), self.resolution, self.warning))
        self.resolution.hide()
        self.resolution.valueChanged.connect(self._follow_resolution)
        self.box.currentIndexChanged.connect(self._announce)

    @property
    def path(self) -> Path | None:
        return Path(self.box.currentData()) if self.box.currentData() else None

    value = path

    @property
    def mpp(self) -> float | None:
        return self.resolution.value() or None

    def choose(self, path: Path | None, mpp: float | None = None) -> None:
        if path and self.box.findData(str(path)) < 0:
            self.box.addItem(path.name, str(path))
        self.box.setCurrentIndex(self.box.findData(str(path or "")))
        self.resolution.setValue(mpp or 0)

    def offer_listed(self, workspace: Workspace) -> None:
        """Adds the panel's list of slides, as it is when it is chosen, to the menu."""

        def choose() -> None:
            if items := listed_items(workspace):
                self.choose(table_of(items))
            else:
                self.warning.say("The list is empty. Open some slides first.")

        self._menu.addAction("All slides in the list", choose)

    def _follow_resolution(self, mpp: float) -> None:
        self.warning.say("In a folder or table, only for slides that record none." if mpp else "")
        self.changed.emit()

    def _announce(self, *_: object) -> None:
        """One lab's resolution is never carried over to another's slides."""
        self.resolution.setValue(0)
        self.warning.say("")
        self.resolution.setVisible(bool(self.path and not is_sample(self.path)))
        self.changed.emit()

    def _browse_folder(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "A folder of slides or tiles"):
            self.choose(Path(name))

    def _browse_file(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "A CSV or Excel table, or a slide")[0]:
            self.choose(Path(name))
