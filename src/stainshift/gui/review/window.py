"""The window in which a rater works through a study, by keyboard."""

import time
from collections.abc import Callable
from functools import partial
from typing import Unpack

from qtpy.QtCore import QEvent, Qt, Signal
from qtpy.QtGui import QCloseEvent, QKeySequence, QPixmap, QShortcut
from qtpy.QtWidgets import QApplication, QInputDialog, QLineEdit, QProgressBar, QPushButton, QWidget

from stainshift.core.errors import StainShiftError
from stainshift.gui.parts import Dock, Folded, Note, button, column, grid, row
from stainshift.gui.review.pictures import Pictures
from stainshift.review.answers import (
    CANNOT_TELL,
    OTHER,
    SKIPPED,
    WORDS,
    AnswerFields,
    RatingSession,
    rater_names,
)
from stainshift.review.study import GRADES, Study

_CHOICE_KEYS = "123456789ABDEFGHIJKLNOPQRTUVWYZ"
_REPEAT_MS = 10
_QUESTIONS = {
    "similarity": "Then: how similar is the structure in A and B? Look closely, cell by cell.",
    "audit": "Which class fits the tissue inside the green square?",
}
_WASHED_OUT = "First: are the nuclei washed out, too faint to judge? If not, go on."
_HELP = (
    "Zoom with + and −, or the wheel. Move with Shift and the arrows, or drag. "
    "Click to mark a spot, or press M to mark the middle. Delete removes the mark."
)
_STYLE = """
QWidget { font-size: 11pt }
QPushButton { text-align: left; padding: 4px }
Note#meaning { font-size: 9pt; margin-left: 6px }
QPushButton:checked { background: #1f77e0; color: white }
"""


class RatingWindow(QWidget):
    """It shows nothing but the pictures, the question and the rater's own answers."""

    closed = Signal()
    _released = 0, 0  # the last key, and when

    def __init__(self, session: RatingSession, parent: QWidget | None = None) -> None:
        super().__init__(parent, Qt.WindowType.Window)
        self.session, about = session, session.study.about
        self.setWindowTitle(f"StainShift review: {session.name}")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setStyleSheet(_STYLE)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.pictures, self.title, self.note = Pictures(about), Note(), Note()
        self.bar, self.comment = QProgressBar(maximum=about.count), QLineEdit()
        self.bar.setFormat("%v answered")
        self.comment.setPlaceholderText("C: comment, then Enter")
        self.comment.setToolTip("It goes into the report, beside this case.")
        self.bar.setToolTip("Each answer is saved at once. You can close this window at any time.")
        self.comment.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.buttons: dict[int, QPushButton] = {}
        moves = [
            self._action("←  Back", "Left", lambda: self._move(-1), "To the case before."),
            self._action("S  Skip", "S", self.skip, "It comes round again at the end."),
            self._action("→  Next", "Right", lambda: self._move(1), "To the next case."),
        ]
        self.washed_out: dict[str, QPushButton] = {}
        before, after = self._about_pairs() if about.kind == "similarity" else ([], [])
        side = Dock()
        side.fill(
            *(self.title, self.bar, self.note, *before),
            *(Note(_QUESTIONS[about.kind]), *self._choices(), *after),
            *(grid(moves, 3), self.comment, Folded("Zooming and marking", Note(_HELP))),
        )
        for part in (side, *side.findChildren(QPushButton)):
            part.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setLayout(column(row(self.pictures, side)))
        self._bind_keys()
        self.pictures.marked.connect(self._mark)
        # Only Enter leaves the comment: after a look at another window, typing must not grade.
        self.comment.editingFinished.connect(self._save)
        self.comment.returnPressed.connect(self.setFocus)
        self.resize(1280, 700)
        self._show(session.next_open() or 0)

    def choose(self, choice: int) -> None:
        """The next case shows only once this answer is on the disk."""
        if self.pictures.pictures or choice == SKIPPED:
            spent = self.session.answer(self.case).seconds + time.monotonic() - self._since
            is_asked = self.washed_out and choice != SKIPPED
            faded = self.session.answer(self.case).washed_out or ("" if is_asked else None)
            if self._save(choice=choice, seconds=spent, washed_out=faded):
                following = self.session.next_open(self.case)
                self._show(self.case if following is None else following)
        self._tick()

    def skip(self) -> None:
        if self.session.answer(self.case).is_given:
            self._move(1)
        else:
            self.choose(SKIPPED)

    def event(self, event: QEvent) -> bool:
        """X11 repeats a held key as a release and a press at one instant, which Qt often misses."""
        if event.type() == QEvent.Type.KeyRelease:
            self._released = event.key(), event.timestamp()
        elif event.type() == QEvent.Type.ShortcutOverride and event.text().isalnum():
            key, when = self._released
            if when and key == event.key() and event.timestamp() - when < _REPEAT_MS:
                event.accept()
                return True
        return bool(super().event(event))

    def closeEvent(self, event: QCloseEvent) -> None:
        self._save()
        super().closeEvent(event)
        self.closed.emit()

    def _about_pairs(self) -> tuple[list[QWidget], list[QWidget]]:
        """What stands before the grades, and what after."""
        for side in "AB":
            text, tip = f"{side}  Yes, in {side}", "Press it again to take it back."
            self.washed_out[side] = self._action(text, side, partial(self._wash_out, side), tip)
            self.washed_out[side].setCheckable(True)
        tip = "Press it a few times: whatever differs seems to move."
        flicker = self._action("Space  Flicker: swap A and B", "Space", self.pictures.flicker, tip)
        return [Note(_WASHED_OUT), grid(list(self.washed_out.values()), 2)], [flicker]

    def _wash_out(self, side: str) -> None:
        if self.pictures.pictures:
            sides = set(self.session.answer(self.case).washed_out or "") ^ {side}
            self._save(washed_out="".join(sorted(sides)))
        self._tick()

    def _choices(self) -> list[QWidget]:
        about, parts = self.session.study.about, []
        offered = {n: (_CHOICE_KEYS[n], name) for n, name in enumerate(about.choices)}
        if about.kind == "audit":
            offered |= {OTHER: ("X", WORDS[OTHER]), CANNOT_TELL: ("0", WORDS[CANNOT_TELL])}
        for choice, (key, name) in offered.items():
            text = f"{key}  {name.replace('&', '&&')}"
            meaning = (GRADES if about.kind == "similarity" else about.definitions).get(name, "")
            tip = f"Press {key} to answer so, and go on."
            self.buttons[choice] = self._action(text, key, partial(self.choose, choice), tip)
            self.buttons[choice].setCheckable(True)
            if choice >= 0:
                parts += [self.buttons[choice], note := Note(meaning)]
                note.setObjectName("meaning")
        others = [control for choice, control in self.buttons.items() if choice < 0]
        return [*parts, grid(others, 2)] if others else parts

    def _action(self, text: str, key: str, action: Callable[[], object], tip: str) -> QPushButton:
        """A held key must not answer one case after another."""
        self._bind(key, action).setAutoRepeat(False)
        return button(text, action, tip)

    def _bind(self, key: str, action: Callable[[], object]) -> QShortcut:
        shortcut = QShortcut(QKeySequence(key), self)
        shortcut.activated.connect(action)
        return shortcut

    def _bind_keys(self) -> None:
        pictures = self.pictures
        for key, factor in (("+", 1.5), ("=", 1.5), ("-", 1 / 1.5)):
            self._bind(key, partial(pictures.zoom_by, factor))
        arrows = {"Left": (-1, 0), "Right": (1, 0), "Up": (0, -1), "Down": (0, 1)}
        for key, (x, y) in arrows.items():
            self._bind(f"Shift+{key}", partial(pictures.pan, x / 5, y / 5))
        self._bind("Backspace", lambda: self._move(-1))
        self._bind("C", self.comment.setFocus)
        self._bind("Escape", self.setFocus)
        self._bind("M", lambda: self._mark(pictures.centre.x(), pictures.centre.y()))
        self._bind("Delete", lambda: self._mark(None, None))

    def _move(self, step: int) -> None:
        if self._save():
            self._show(min(self.session.study.about.count - 1, max(0, self.case + step)))

    def _mark(self, x: float | None, y: float | None) -> None:
        if self._save(x=x, y=y):
            self.pictures.show_mark(x, y)

    def _save(self, **changes: Unpack[AnswerFields]) -> bool:
        if (comment := self.comment.text().strip()) != self.session.answer(self.case).comment:
            changes["comment"] = comment
        try:
            if changes:
                self.session.record(self.case, **changes)
        except StainShiftError as error:
            self.note.say(f"This answer is not saved. {error}", is_error=True)
            return False
        return True

    def _show(self, case: int) -> None:
        self.case, self._since = case, time.monotonic()
        answer, count = self.session.answer(case), self.session.study.about.count
        pictures = [QPixmap(str(path)) for path in self.session.study.pictures(case)]
        is_whole = not any(picture.isNull() for picture in pictures)
        self.pictures.show_pictures(pictures if is_whole else [])
        self.pictures.show_mark(answer.x, answer.y)
        self.comment.setText(answer.comment)
        self.title.say(
            f"Case {case + 1} of {count}" + ", skipped before" * (answer.choice == SKIPPED)
        )
        self.bar.setValue(sum(each.is_given for each in self.session.answers.values()))
        self.note.say(self._remark(is_whole), is_error=not is_whole)
        self._tick()
        self.setFocus()

    def _remark(self, is_whole: bool) -> str:
        if not is_whole:
            return "This case's picture is missing or damaged. Skip it, or ask for a new copy."
        if self.session.next_open() is None:
            return "All done, thank you. Close this window. If you were sent the study, return it."
        if all(self.session.answer(c).choice is not None for c in range(self.bar.maximum())):
            return "Only skipped cases are left. Answer them, or close this window."
        return ""

    def _tick(self) -> None:
        for choice, control in self.buttons.items():
            control.setChecked(choice == self.session.answer(self.case).choice)
        for side, control in self.washed_out.items():
            control.setChecked(side in (self.session.answer(self.case).washed_out or ""))


def open_study(study: Study, rater: str | None, parent: QWidget | None) -> RatingWindow | None:
    """Over the whole screen, and so over any slide or heatmap that is open in napari."""
    if rater is None:
        question = "Your name or initials. Give the same again to go on where you stopped."
        names = rater_names(study) or [""]
        rater, is_given = QInputDialog.getItem(parent, "StainShift review", question, names)
        if not is_given:
            return None
    window = RatingWindow(RatingSession(study, rater), parent)
    window.setWindowModality(Qt.WindowModality.ApplicationModal)
    window.showMaximized()
    window.activateWindow()
    return window


def run_alone(study: Study, rater: str | None) -> None:
    application = QApplication.instance() or QApplication([])
    if window := open_study(study, rater, None):
        application.exec()
        del window
