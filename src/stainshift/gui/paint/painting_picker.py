"""Choosing between a new painting, with its encoder, and one that was saved."""

from contextlib import suppress
from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QWidget

from stainshift.core.errors import DataError
from stainshift.core.user_folders import results_folder
from stainshift.data.folders import STROKES
from stainshift.data.strokes import Painting
from stainshift.gui.encoder_picker import EncoderPicker
from stainshift.gui.output_picker import unused
from stainshift.gui.parts import button, choice, column, form, row


class PaintingPicker(QWidget):
    """Its `encoder_row` is left for the owner to lay out."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.box = choice([("New", "")], "Strokes are saved as you make them, under these names.")
        self.encoders = EncoderPicker()
        other = button("Other…", self._browse, "Go on with a painting in another folder.")
        self.encoder_row = form({"Encoder": self.encoders})
        self.setLayout(column(form({"Painting": row(self.box, other)})))
        saved = results_folder().glob(f"*/{STROKES}")
        for path in sorted(saved, key=lambda path: -path.stat().st_mtime):
            self.box.addItem(path.parent.name, str(path.parent))
        self.box.currentIndexChanged.connect(self._announce)
        self.encoders.changed.connect(self.changed)

    @property
    def is_new(self) -> bool:
        return not self.box.currentData()

    def painting(self) -> Painting:
        if self.is_new:
            return Painting.new(unused("painting"), str(self.encoders.value))
        return Painting.open(Path(self.box.currentData()))

    def choose(self, folder: Path, quietly: bool = False) -> None:
        self.blockSignals(quietly)
        if self.box.findData(str(folder)) < 0:
            self.box.insertItem(1, folder.name, str(folder))
        self.box.setCurrentIndex(self.box.findData(str(folder)))
        self.blockSignals(False)

    def suggest_for(self, slide: Path | None) -> None:
        """The latest painting that has strokes on this slide or, without a slide, on any."""
        for folder in (Path(self.box.itemData(index)) for index in range(1, self.box.count())):
            with suppress(DataError):
                if slide in (None, *(each.path for each in Painting.open(folder).record.slides)):
                    self.choose(folder, quietly=True)
                    return

    def _announce(self, *_: object) -> None:
        self.encoder_row.setEnabled(self.is_new)
        self.changed.emit()

    def _browse(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "A painting’s folder"):
            self.choose(Path(name))
