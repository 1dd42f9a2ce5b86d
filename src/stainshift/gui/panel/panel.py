"""The slide list on the left, and on the right the current slide's name and the steps."""

from collections.abc import Callable
from pathlib import Path

from napari import Viewer
from qtpy.QtCore import QEvent, QSize, Qt, QTimer
from qtpy.QtGui import (
    QDragEnterEvent,
    QDropEvent,
    QHideEvent,
    QKeySequence,
    QResizeEvent,
    QShortcut,
    QShowEvent,
)
from qtpy.QtWidgets import QDockWidget, QHBoxLayout, QSizePolicy, QTabWidget, QWidget

from stainshift.gui import workarounds
from stainshift.gui.adapt.train import TrainWidget
from stainshift.gui.adapt.widget import AdaptWidget
from stainshift.gui.cohort.widget import CohortWidget
from stainshift.gui.compare.widget import CompareWidget
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.handover import DOCK_NAME
from stainshift.gui.heatmap.widget import HeatmapWidget
from stainshift.gui.model_picker import ModelPicker
from stainshift.gui.paint.widget import PaintWidget
from stainshift.gui.panel.header import Header
from stainshift.gui.panel.navigator import Magnification, Navigator
from stainshift.gui.panel.opening import Opening
from stainshift.gui.panel.outline_tools import OutlineTools
from stainshift.gui.panel.side_by_side import SideBySide
from stainshift.gui.panel.slide_list import SlideList
from stainshift.gui.panel.slide_settings import SlideSettings
from stainshift.gui.parts import DOCK_WIDTH, Dock, column, row, stack
from stainshift.gui.review.widget import ReviewWidget

STEPS: dict[str, tuple[Callable[[Viewer], Dock], str]] = {
    "Heatmap": (HeatmapWidget, "See what a model makes of this slide."),
    "Compare stains": (CompareWidget, "See this slide in another lab’s stain."),
    "Paint": (PaintWidget, "Teach a new model with a few strokes."),
    "Train": (TrainWidget, "Train a model on outlines or labelled pictures."),
    "Adapt": (AdaptWidget, "Teach a model your lab’s look."),
    "Review": (ReviewWidget, "Judge models or stains blind, and get the report."),
    "Cohort": (CohortWidget, "Score many slides in the background."),
}
_LIST_WIDTH, _MARGIN = 230, 4
# In a narrower window, the slide list and napari's own layer list take turns.
_WIDE_WINDOW = 1800


class Panel(QWidget):
    """One for each viewer. Closing its dock only puts it away, with all that is under way."""

    @classmethod
    def of(cls, viewer: Viewer) -> "Panel":
        window = workarounds.main_window(viewer := workarounds.unwrapped(viewer))
        if not hasattr(window, "_stainshift_panel"):
            window._stainshift_panel = cls(viewer)
        return window._stainshift_panel

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer, self._covered, self._is_narrow = viewer, list[QDockWidget](), False
        self.current = current = CurrentSlide.of(viewer)
        self.slides, self.opening = SlideList(current), Opening(current)
        self.header, self.magnification = Header(current, self.slides), Magnification(current)
        self.navigator, self.settings = Navigator(current), SlideSettings(current)
        self.outlines, self.beside = OutlineTools(current), SideBySide(current)
        self.steps = {name: make(viewer) for name, (make, _) in STEPS.items()}
        self.tabs = QTabWidget(documentMode=True, usesScrollButtons=False)
        self.tabs.tabBar().setDrawBase(False)
        self.tabs.tabBar().setExpanding(True)
        self.tabs.tabBar().setStyleSheet(
            "QTabBar { font-size: 12px } QTabBar::tab { padding: 4px 1px; margin: 0 }"
        )
        for name, step in self.steps.items():
            self.tabs.setTabToolTip(self.tabs.addTab(step, name.split()[0]), STEPS[name][1])
        self._front = self.tabs.currentWidget()

        self.left = stack(
            *(self.opening, self.slides, self.navigator, self.settings, self.outlines),
        )
        self.left.layout().setStretchFactor(self.slides, 1)
        self.left.setFixedWidth(_LIST_WIDTH)
        view = row(self.magnification, self.beside.button)
        right = column(self.header, view, self.beside.tasks, current.tasks, self.tabs)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(_MARGIN, 0, _MARGIN, 0)
        layout.setSpacing(2 * _MARGIN)
        layout.addWidget(self.left)
        layout.addLayout(right, 1)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setAcceptDrops(True)

        self.tabs.currentChanged.connect(self._change_step)
        self.header.list_button.toggled.connect(self._show_list)
        self.slides.beside_wanted.connect(self.beside.show)
        self.opening.outlines_found.connect(self.outlines.import_file)
        current.changed.connect(self._ask_for_resolution)
        current.map_opened.connect(lambda: self.show_tab("Heatmap"))
        current.outlines.tool_changed.connect(self._follow_tool)
        self._escape = self._bind("Esc", lambda: current.outlines.use(None))
        self._bind("PgDown", lambda: self.slides.step(1))
        self._bind("PgUp", lambda: self.slides.step(-1))
        self._follow_tool()
        for step in self.steps.values():
            step.on_enter() if step is self._front else step.on_leave()
        workarounds.freeze_objects()

    def show_tab(self, name: str) -> Dock:
        self.tabs.setCurrentWidget(step := self.steps[name])
        return step

    def hide_lists(self) -> None:
        """Of slides and of layers, to leave the canvas all the room."""
        self.header.list_button.setChecked(False)
        for dock in workarounds.layer_docks(self._viewer):
            dock.hide()

    def undock(self) -> None:
        if isinstance(dock := self.parentWidget(), QDockWidget):
            self._viewer.window.remove_dock_widget(dock)

    def sizeHint(self) -> QSize:
        return QSize(self.minimumSizeHint().width(), 4 * DOCK_WIDTH)

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.ParentChange:
            if isinstance(dock := self.parentWidget(), QDockWidget):
                workarounds.rename_new_dock(dock, DOCK_NAME)
            elif dock is None:
                QTimer.singleShot(0, self, self._stay_with_window)
        return bool(super().event(event))

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            QTimer.singleShot(0, self, self._share_width)

    def hideEvent(self, event: QHideEvent) -> None:
        if not event.spontaneous():
            QTimer.singleShot(0, self, self._share_width)

    def resizeEvent(self, _: QResizeEvent) -> None:
        if self._is_narrow != (workarounds.main_window(self._viewer).width() < _WIDE_WINDOW):
            QTimer.singleShot(0, self, self._share_width)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        urls = event.mimeData().urls()
        self.opening.open([Path(url.toLocalFile()) for url in urls if url.isLocalFile()])

    def _bind(self, keys: str, action: Callable[[], object]) -> QShortcut:
        """Wherever in the window the focus is."""
        shortcut = QShortcut(QKeySequence(keys), workarounds.main_window(self._viewer))
        shortcut.activated.connect(action)
        return shortcut

    def _stay_with_window(self) -> None:
        if self.parentWidget() is None:
            self.current.canvas_wanted.emit()
            self.current.outlines.use(None)
            self.setParent(workarounds.main_window(self._viewer))

    def _change_step(self) -> None:
        self._front.on_leave()
        self.current.canvas_wanted.emit()
        self.current.outlines.use(None)
        self._front = self.tabs.currentWidget()
        self._share_model()
        self._front.on_enter()

    def _share_model(self) -> None:
        """A warning on the map sends the user to Adapt, which must not hold another model."""
        if isinstance(self._front, CompareWidget | AdaptWidget | CohortWidget):
            self._front.findChild(ModelPicker).follow(self.steps["Heatmap"].models)

    def _follow_tool(self) -> None:
        self._escape.setEnabled(self.current.outlines.tool is not None)

    def _ask_for_resolution(self) -> None:
        if self.current.slide and not self.current.slide.mpp:
            self.header.list_button.setChecked(True)

    def _show_list(self, is_shown: bool) -> None:
        self.left.setVisible(is_shown)
        self._share_width()
        if isinstance(dock := self.parentWidget(), QDockWidget):
            self.layout().activate()
            width = [self.sizeHint().width()]
            dock.parentWidget().resizeDocks([dock], width, Qt.Orientation.Horizontal)

    def _share_width(self) -> None:
        window = workarounds.main_window(self._viewer)
        self._is_narrow = window.width() < _WIDE_WINDOW
        if self.left.isVisible() and self._is_narrow:
            self._covered += [d for d in workarounds.layer_docks(self._viewer) if d.isVisible()]
            for dock in self._covered:
                dock.hide()
        elif window.isVisible():
            while self._covered:
                self._covered.pop().show()
