"""The current slide's name, and the way to the next one."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHBoxLayout, QWidget
from superqt import QElidingLabel

from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.panel.slide_list import SlideList
from stainshift.gui.parts import plain_tip, small_button


class Header(QWidget):
    def __init__(self, current: CurrentSlide, slides: SlideList) -> None:
        super().__init__()
        self._current, self._slides = current, slides
        tip = "Show or hide the slide list. On a small screen it takes the place of the layer list."
        self.list_button = small_button("Slides", tip, checkable=True, checked=True)
        self.previous_button = small_button("◀", "The slide before this one (Page Up).")
        self.next_button = small_button("▶", "The next slide in the list (Page Down).")
        self.name = QElidingLabel()
        self.name.setTextFormat(Qt.TextFormat.PlainText)
        self.name.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.name.setStyleSheet("font-weight: bold")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        for part in (self.list_button, self.previous_button, self.next_button):
            layout.addWidget(part)
        layout.addSpacing(4)
        layout.addWidget(self.name, 1)
        self.previous_button.clicked.connect(lambda: slides.step(-1))
        self.next_button.clicked.connect(lambda: slides.step(1))
        for signal in (current.changed, current.tasks.busy_changed, slides.model.modelReset):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self, *_: object) -> None:
        current = self._current
        if current.tasks.is_busy and current.wanted not in (None, current.entry):
            assert current.wanted
            self.name.setText(f"Opening {current.wanted.name}…")
        else:
            self.name.setText(current.entry.name if current.entry else "No slide is open")
        self.name.setToolTip(plain_tip(str(current.entry.path)) if current.entry else "")
        self.previous_button.setEnabled(self._slides.neighbour(-1) is not None)
        self.next_button.setEnabled(self._slides.neighbour(1) is not None)
