"""A window for the HistAuGAN gallery."""

from pathlib import Path

from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.figure import Figure
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QFileDialog, QWidget

from stainshift.core.errors import StainShiftError
from stainshift.gui.parts import Note, button, column, row
from stainshift.gui.tasks import explain
from stainshift.reports.figures import write_figure


class GalleryWindow(QDialog):
    def __init__(self, parent: QWidget, figure: Figure) -> None:
        super().__init__(parent, windowTitle="HistAuGAN gallery")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.figure, self._note = figure, Note(" ")
        self.setLayout(
            column(FigureCanvasQTAgg(figure), row(self._note, button("Save…", self._save)))
        )

    def _save(self) -> None:
        kinds = "Figure (*.png *.pdf *.svg)"
        if name := QFileDialog.getSaveFileName(self, "Save the gallery", "gallery.png", kinds)[0]:
            try:
                write_figure(self.figure, Path(name), overwrite=True)  # The dialog has asked.
                self._note.say(f"Saved {name}")
            except StainShiftError as error:
                self._note.say(explain(error), is_error=True)
