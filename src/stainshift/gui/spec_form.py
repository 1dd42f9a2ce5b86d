"""A form that is built from a spec: a control for each option, most of them folded away."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Generic, TypeVar, get_origin

from magicgui.widgets import FileEdit, create_widget
from magicgui.widgets.bases import BaseValueWidget
from qtpy.QtCore import QEvent, QObject, Qt, Signal
from qtpy.QtWidgets import QComboBox, QSizePolicy, QWidget

from stainshift.core import options
from stainshift.core.options import Field
from stainshift.core.spec import Spec
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.encoder_picker import EncoderPicker
from stainshift.gui.model_picker import GanPicker, ModelPicker
from stainshift.gui.output_picker import OutputPicker
from stainshift.gui.parts import Ticks, form

SpecType = TypeVar("SpecType", bound=Spec)
Picker = TypeVar("Picker", bound=QWidget)
Pickers = dict[object, Callable[[Field], QWidget]]

# By a field's type. Each has a `value`, and a signal `changed`.
_PICKERS: Pickers = {
    options.DataPath: lambda field: DataPicker(field.option.unset, field.option.help),
    options.ModelName: lambda field: ModelPicker(field.option.title),
    options.EncoderName: lambda field: EncoderPicker(field.option.unset * field.is_optional),
    options.GanName: lambda _: GanPicker(),
    options.OutputPath: lambda _: OutputPicker(),
}
_MAX_NUMBER = 2**31 - 1


class SpecForm(QObject, Generic[SpecType]):
    """The owner places `main` and `more`. It supplies the fields that it leaves `without`.
    `first` names those for `main`, if they are not the spec's main ones."""

    changed = Signal()

    def __init__(
        self,
        spec_type: type[SpecType],
        without: Collection[str] = (),
        pickers: Pickers | None = None,
        first: Collection[str] | None = None,
    ) -> None:
        super().__init__()
        self._type, by_type = spec_type, _PICKERS | (pickers or {})
        self._fields = {
            name: field
            for name, field in spec_type.options().items()
            if name not in without and field.kind is not options.Resolution  # Its data has that.
        }
        self._first = (
            [n for n, f in self._fields.items() if f.option.is_main] if first is None else first
        )
        self._hidden: Collection[str] = ()
        self.controls: dict[str, BaseValueWidget[object]] = {}
        self._pickers: dict[str, QWidget] = {}
        rows: dict[bool, list[tuple[str, QWidget]]] = {True: [], False: []}
        for name, field in self._fields.items():
            if field.kind in by_type:
                part = self._pickers[name] = by_type[field.kind](field)
            elif field.is_repeated and field.option.choices:
                part = self._pickers[name] = Ticks(field.option.choices)
            else:
                self.controls[name] = _control(field)
                part = self.controls[name].native
                part.installEventFilter(self)
            (self.controls.get(name) or part).changed.connect(self._announce)
            part.setToolTip(field.option.help)
            for inner in part.findChildren(QWidget):
                inner.setToolTip(inner.toolTip() or field.option.help)
            has_title = isinstance(part, ModelPicker | Ticks) or _is_flag(field)
            rows[name in self._first].append(("" if has_title else field.option.title, part))
            if isinstance(part, ModelPicker):
                part.changed.connect(self._distrust)
        self.main, self.more = form(rows[True]), form(rows[False])

    def picker(self, name: str, kind: type[Picker]) -> Picker:
        picker = self._pickers[name]
        assert isinstance(picker, kind)
        return picker

    def hide(self, names: Collection[str]) -> None:
        """These options do not apply for now, and keep their defaults. All others are shown."""
        self._hidden = names
        for name in self._fields:
            part = self.controls[name].native if name in self.controls else self._pickers[name]
            layout = (self.main if name in self._first else self.more).layout()
            layout.setRowVisible(part, name not in names)

    def spec(self, **others: object) -> SpecType:
        values = {name: _read(self._fields[name], c.value) for name, c in self.controls.items()}
        for name, picker in self._pickers.items():
            values[name] = picker.value
            if isinstance(picker, DataPicker):
                own = f"{name}_mpp"
                values[own if own in self._type.model_fields else "mpp"] = picker.mpp
        values |= dict.fromkeys(self._hidden)
        return self._type.of(**{n: v for n, v in (values | others).items() if v is not None})

    def eventFilter(self, _: QObject, event: QEvent) -> bool:
        """Scrolling the dock must never change a value that happens to lie under the pointer."""
        if is_wheel := event.type() == QEvent.Type.Wheel:
            event.ignore()
        return is_wheel

    def _announce(self, *_: object) -> None:
        self.changed.emit()

    def _distrust(self) -> None:
        """Trust is given to one model, never to the next."""
        if "trust" in self.controls:
            self.controls["trust"].value = False


def _is_flag(field: Field) -> bool:
    return field.kind is bool and not field.is_optional


def _control(field: Field) -> BaseValueWidget[object]:
    option, kind, value = field.option, field.kind, field.default
    choices: list[tuple[str, object]] = [(t, name) for name, t in (option.choices or {}).items()]
    settings: dict[str, object] = {"nullable": kind is Path}
    if _is_flag(field):
        settings |= {"text": option.title}
    elif choices or kind is bool:
        choices = choices or [("Yes", True), ("No", False)]
        settings |= {"choices": [(option.unset, None)] * field.is_optional + choices}
    elif kind in (int, float) and not field.is_optional:
        settings |= {"min": max(option.minimum, 0), "max": min(option.maximum, _MAX_NUMBER)}
        settings["step"] = 1 if kind is int else 0.05
    elif kind is not Path:  # Text, which can be left empty.
        kind, value = str, value if isinstance(value, str) else ""
    control = create_widget(value, kind, field.name, options=settings)
    assert isinstance(control, BaseValueWidget)
    native = control.native
    if isinstance(native, QComboBox):
        native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    elif isinstance(control, FileEdit):
        control.choose_btn.text = "…"
        control.line_edit.native.setPlaceholderText(option.unset)
    elif kind is str:
        is_compound = field.is_repeated or get_origin(field.kind) is tuple
        example = f"{option.metavar}{'; …' * field.is_repeated}"
        native.setPlaceholderText(example if is_compound and option.metavar else option.unset)
    native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    native.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    return control


def _read(field: Field, value: object) -> object:
    """Typed text in the field's shape. The spec then converts and checks it."""
    if not isinstance(value, str):
        return value
    if not (text := value.strip()):
        return None
    if field.is_repeated:
        texts = [part.strip() for part in text.split(";") if part.strip()]
        return (field.option.parse or list)(texts)
    if get_origin(field.kind) is tuple:
        return text.replace(",", " ").split()
    return text.replace(",", ".") if field.kind is float else text
