"""The current slide's resolution, and whether it is shown in its scanner's colours."""

from qtpy.QtWidgets import QCheckBox, QWidget

from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.parts import Note, button, column, form, resolution_box

_MISSING = "This file does not record its resolution. Enter it here, and press Enter."


class SlideSettings(QWidget):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current = current
        self.resolution, self.note = resolution_box("Not recorded"), Note()
        self.resolution.setButtonSymbols(self.resolution.ButtonSymbols.NoButtons)
        self.resolution.setStyleSheet("padding: 1px 4px")
        self.profile = QCheckBox("Scanner’s colours (ICC)")
        self.profile.setToolTip(
            "Show the colours that the scanner’s own viewer shows. For viewing only: models and "
            "stain methods keep the stored values."
        )
        self.reset_button = button("", self._reset, "Go back to the resolution in the file.")
        fields = form({"Resolution": self.resolution})
        self.setLayout(column(self.note, fields, self.reset_button, self.profile))
        self.resolution.valueChanged.connect(self._set_resolution)
        self.profile.clicked.connect(current.show_profile_colours)
        current.changed.connect(self._refresh)
        self._refresh()

    def _set_resolution(self, mpp: float) -> None:
        self._current.set_resolution(mpp)
        self._refresh()

    def _reset(self) -> None:
        if (entry := self._current.entry) and entry.recorded_mpp:
            self._set_resolution(entry.recorded_mpp)

    def _refresh(self) -> None:
        slide = self._current.slide
        self.setVisible(slide is not None)
        self.resolution.blockSignals(True)
        self.resolution.setValue((slide and slide.mpp) or 0)
        self.resolution.blockSignals(False)
        self.note.say(_MISSING if slide and not slide.mpp else "", is_error=True)
        recorded = self._current.entry.recorded_mpp if self._current.entry else None
        self.reset_button.setVisible(bool(slide and recorded and recorded != slide.mpp))
        self.reset_button.setText(f"Use the file’s {recorded or 0:.4g} µm/px")
        self.profile.setVisible(bool(slide and slide.icc_profile))
        self.profile.setChecked(self._current.shows_profile_colours)
