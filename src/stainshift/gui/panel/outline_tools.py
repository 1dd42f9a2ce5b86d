"""The controls for the current slide's outlines, and their files."""

from pathlib import Path

from qtpy.QtWidgets import QCheckBox, QComboBox, QFileDialog, QMenu, QWidget

from stainshift.core.errors import DataError, OptionError
from stainshift.data.annotations import annotations_beside, far_outside, geojson, outlines_on
from stainshift.data.annotations.outlines import Outline
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.outline_editor import DRAW, EDIT, ERASE, outline_colours
from stainshift.gui.parts import column, confirm, grid, ignoring_wheel, row, small_button, swatch
from stainshift.gui.tasks import TaskBar, single_step

_KINDS = "QuPath, ASAP or ImageScope (*.geojson *.json *.xml *.gz *.zip);;All files (*)"


class OutlineTools(QWidget):
    def __init__(self, current: CurrentSlide) -> None:
        super().__init__()
        self._current, self._editor = current, current.outlines
        self.shown, self.tasks = QCheckBox(checked=True), TaskBar(interval_ms=20)
        self.shown.setToolTip("Show or hide this slide’s outlines. They are saved as you draw.")
        self.classes = ignoring_wheel(QComboBox)(editable=True)
        self.classes.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.classes.lineEdit().setPlaceholderText("Class")
        self.classes.setToolTip("What the next outline is, such as tumour. It may stay empty.")
        self.tools = {
            DRAW: small_button("Draw", "Drag around an area. Esc ends drawing.", checkable=True),
            EDIT: small_button("Edit", "Drag an outline’s edge to move it.", checkable=True),
            ERASE: small_button("Erase", "Click an outline to remove it.", checkable=True),
        }
        self.undo_button = small_button("Undo", "Take back the last change to the outlines.")
        files = small_button("File", "Import outlines, or export them for QuPath.")
        files.setMenu(menu := QMenu(files))
        menu.addAction("Import from QuPath, ASAP or ImageScope…", self._browse_import)
        self._need_outlines = [
            menu.addAction("Export for QuPath…", self._browse_export),
            menu.addAction("Erase all of this slide’s outlines", lambda: self._editor.replace([])),
        ]
        buttons = grid([*self.tools.values(), self.undo_button, files], 5)
        self.setLayout(column(row(self.shown, self.classes), buttons, self.tasks))
        self.classes.parentWidget().layout().setStretch(1, 2)

        for tool, part in self.tools.items():
            part.clicked.connect(lambda is_on, tool=tool: self._use(tool if is_on else None))
        self.classes.currentTextChanged.connect(self._name_class)
        self.shown.clicked.connect(self._editor.show)
        self.undo_button.clicked.connect(self._editor.undo)
        self._editor.tool_changed.connect(self._follow_tool)
        current.workspace.outlines_changed.connect(self._refresh)
        current.changed.connect(self._refresh)
        current.leaving.connect(lambda: self.tasks.note.say(""))
        self._refresh()

    def import_file(self, path: Path) -> None:
        """Adds to the outlines that the slide has. Importing a file twice adds nothing."""
        slide, entry = self._current.slide, self._current.entry
        if slide is None or entry is None:
            self._current.tasks.fail(OptionError(f"Open the slide of {path.name} first."))
            return

        def read() -> list[Outline]:
            if not (found := outlines_on(path, slide)):
                raise DataError(f"{path} outlines no area. Points and lines are not imported.")
            return found

        def add(found: list[Outline]) -> None:
            known = set(entry.outlines)
            outlines = [*entry.outlines, *(each for each in found if each not in known)]
            if entry is self._current.entry:
                self._editor.replace(outlines)
                self._editor.show(True)
                if far := far_outside(found, slide):
                    self.tasks.note.say(
                        f"Far outside this slide: {len(far)} of the {len(found)} outlines. "
                        f"Check that {path.name} belongs to it."
                    )
            else:
                self._current.workspace.set_outlines(entry, outlines)

        self.tasks.start(f"Reading {path.name}", single_step("Reading", read), add)

    def export_file(self, path: Path, overwrite: bool = False) -> None:
        slide, entry = self._current.slide, self._current.entry
        assert slide and entry
        outlines, message = entry.outlines, f"Saved {path.name}. In QuPath, drop it on the slide."
        work = single_step(
            "Saving", lambda: geojson.write_outlines(path, outlines, slide.bounds, overwrite)
        )
        self.tasks.start("Saving", work, lambda _: self.tasks.note.say(message))

    def _browse_import(self) -> None:
        assert self._current.slide
        slide = self._current.slide.path
        start = str(annotations_beside(slide) or slide.parent)
        if name := QFileDialog.getOpenFileName(self, "Import outlines", start, _KINDS)[0]:
            self.import_file(Path(name))

    def _browse_export(self) -> None:
        entry = self._current.entry
        assert entry
        start = str(entry.path.with_name(f"{entry.name}.geojson"))
        if name := QFileDialog.getSaveFileName(self, "Export outlines", start, "*.geojson")[0]:
            path = Path(name if name.lower().endswith(".geojson") else f"{name}.geojson")
            # The dialog has asked about the name as it was typed.
            if path == Path(name) or not path.exists() or confirm(self, f"Replace {path}?"):
                self.export_file(path, overwrite=True)

    def _use(self, tool: str | None) -> None:
        if tool:
            self._current.canvas_wanted.emit()
        self._editor.use(tool, self.classes.currentText())

    def _name_class(self, name: str) -> None:
        if self._editor.tool == DRAW:
            self._editor.name_class(name)

    def _follow_tool(self) -> None:
        for tool, part in self.tools.items():
            part.setChecked(tool == self._editor.tool)
        self.shown.setChecked(self._editor.is_shown)
        if self._editor.tool == DRAW:
            self.classes.setEditText(self._editor.class_name or "")

    def _refresh(self) -> None:
        entry, typed = self._current.entry, self.classes.currentText()
        outlines = entry.outlines if entry else []
        self.setVisible(entry is not None)
        self.shown.setText(f"Outlines: {len(outlines)}")
        self.shown.setChecked(self._editor.is_shown)
        self.undo_button.setEnabled(self._editor.can_undo)
        for part in (self.tools[EDIT], self.tools[ERASE], *self._need_outlines):
            part.setEnabled(bool(outlines) or part.isChecked())
        self.classes.blockSignals(True)
        self.classes.clear()
        colours = outline_colours(outlines)
        for name in filter(None, colours):
            self.classes.addItem(swatch(colours[name]), name)
        self.classes.setCurrentIndex(self.classes.findText(typed))
        self.classes.setEditText(typed)
        self.classes.blockSignals(False)
