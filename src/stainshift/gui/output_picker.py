"""Choosing where a result goes."""

import itertools
import re
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QLineEdit, QWidget

from stainshift.core.user_folders import results_folder
from stainshift.gui.parts import button, column, row
from stainshift.training.run_files import run_path


def unused(name: str, suffix: str = "", folder: Path | None = None) -> Path:
    """A path, by default among the results, that holds nothing and that no job writes to."""
    from stainshift.jobs.background import Job

    stem, folder = re.sub(r"[^\w.-]+", "-", name), folder or results_folder()
    paths = (folder / f"{stem}{f'-{n}' * (n > 1)}{suffix}" for n in itertools.count(1))
    return next(
        p for p in paths if not (p.exists() or run_path(p).exists() or Job.writing(p).exists)
    )


class OutputPicker(QWidget):
    """Offers a new name until the user gives one."""

    def __init__(self) -> None:
        super().__init__()
        self.line, self._name = QLineEdit(), "result"
        self.line.setMinimumWidth(60)
        self.line.setToolTip(
            "Where the result is saved. Nothing that is there is replaced unasked."
        )
        self.changed = self.line.textChanged
        self.setLayout(column(row(self.line, button("…", self._browse, "Choose another folder"))))

    @property
    def path(self) -> Path:
        return Path(self.line.text().strip() or unused(self._name)).expanduser().absolute()

    value = path

    def offer(self, name: str) -> None:
        self._name = name
        if not self.line.isModified():
            self.line.setText(str(unused(name)))

    def choose(self, path: Path) -> None:
        self.line.setText(str(path))
        self.line.setModified(True)

    def _browse(self) -> None:
        if name := QFileDialog.getExistingDirectory(self, "The folder to save in"):
            self.choose(Path(name, self.path.name))
