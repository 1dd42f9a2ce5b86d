"""Choosing an encoder."""

from pathlib import Path

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMenu, QPushButton, QWidget

from stainshift.core.bundled import bundled_classifiers, bundled_encoders
from stainshift.gui.parts import choice, column, row
from stainshift.models.foundation import FOUNDATIONS


class EncoderPicker(QWidget):
    """`nothing` is the text for choosing none, where that is allowed."""

    changed = Signal()

    def __init__(self, nothing: str | None = None) -> None:
        super().__init__()
        self.box = choice(
            [(nothing, "")] if nothing else [],
            "What turns each patch into numbers to learn from. A large one is better, but needs a "
            "graphics card.",
        )
        for names, remark in (
            (bundled_encoders(), " (for any H&E)"),
            (bundled_classifiers(), " (that model’s own)"),
            (FOUNDATIONS, " (large download)"),
        ):
            for name in names:
                self.box.addItem(name + remark, name)
        other = QPushButton("Other", toolTip="An encoder or a model that is not listed.")
        other.setMenu(menu := QMenu(other))
        menu.addAction("From a folder…", self._browse)
        menu.addAction("By name…", self._ask_name)
        self.setLayout(column(row(self.box, other)))
        self.box.currentIndexChanged.connect(self.changed)

    @property
    def value(self) -> str | None:
        return self.box.currentData() or None

    def choose(self, encoder: str | Path) -> None:
        if self.box.findData(str(encoder)) < 0:
            self.box.addItem(Path(encoder).name, str(encoder))
        self.box.setCurrentIndex(self.box.findData(str(encoder)))

    def _browse(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "An encoder’s or a model’s folder"):
            self.choose(name)

    def _ask_name(self) -> None:
        question = "A timm name, or owner/name on Hugging Face. It will be downloaded."
        name, accepted = QInputDialog.getText(self, "Encoder", question)
        if accepted and name.strip():
            self.choose(name.strip())
