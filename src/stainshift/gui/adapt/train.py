"""Train a classifier or a HistAuGAN in the background, on a cohort or on the slides' outlines."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import napari

from stainshift.compare.panes import GAN_MIX
from stainshift.core.bundled import BUNDLED, bundled_classifiers
from stainshift.core.errors import ModelError
from stainshift.core.options import DataPath
from stainshift.core.progress import Progress
from stainshift.data.drawn import write_outlines
from stainshift.gui.adapt.accuracy import Accuracy
from stainshift.gui.adapt.counts import Counts, PatchCounts
from stainshift.gui.current_slide import CurrentSlide
from stainshift.gui.data_picker import DataPicker
from stainshift.gui.encoder_picker import EncoderPicker
from stainshift.gui.handover import open_widget
from stainshift.gui.job_panel import JobPanel
from stainshift.gui.output_picker import OutputPicker, unused
from stainshift.gui.parts import Dock, Folded, Note, button, choice, form
from stainshift.gui.spec_form import SpecForm
from stainshift.gui.tasks import TaskBar, Work, single_step
from stainshift.models.catalogue import find_classifier
from stainshift.models.folders import CONFIG
from stainshift.models.foundation import FOUNDATIONS
from stainshift.training.held_out import held_out_lines, held_out_of
from stainshift.training.patch_counts import iter_patch_counts, patch_field, shortage_lines
from stainshift.training.run_files import MISTAKES, run_path
from stainshift.training.spec import NETWORK_OPTIONS, GanSpec, TrainSpec

_NO_OUTLINES = (
    "Outline two classes or more on your slides, or choose other data: a folder with a sub-folder "
    "for each class, or a table."
)
_NO_LABS = "Choose a folder with a sub-folder for each lab, or a table with a 'site' column."


class TrainWidget(Dock):
    def __init__(self, napari_viewer: "napari.viewer.Viewer") -> None:
        super().__init__()
        self.current = CurrentSlide.of(napari_viewer)
        self.data = DataPicker(
            "My outlines", "The outlines on the listed slides, or labelled files."
        )
        self.kind = choice(
            [
                ("Tissue classifier", TrainSpec.command),
                ("Stain model (HistAuGAN)", GanSpec.command),
            ],
            "A classifier makes heatmaps. A stain model imitates the colours of your labs.",
        )
        shared = "data", "out"
        self.classifier = SpecForm(TrainSpec, shared, first=())
        self.gan = SpecForm(GanSpec, shared, first=())
        self.encoders = self.classifier.picker("encoder", EncoderPicker)
        self.counts, self.hint, self.tasks = PatchCounts(self._counting), Note(), TaskBar()
        self.output, self.jobs = OutputPicker(), JobPanel([TrainSpec.command, GanSpec.command])
        self.outcome = Accuracy()
        self.train_button = button("Train", self.train, "It runs in the background.")
        self.use_button = button("Next: use it on this slide", self._use, "Opens its tab.")
        self.more = Folded(
            "More options", form({"Save as": self.output}), self.classifier.more, self.gan.more
        )
        self.fill(
            *(form({"Learn from": self.data, "Make a": self.kind}), self.counts, self.hint),
            *(self.more, self.train_button, self.tasks, self.jobs, self.use_button, self.outcome),
        )
        for signal in (self.kind.currentIndexChanged, self.data.changed, self.classifier.changed):
            signal.connect(self.counts.recount)
        for event in (self.current.workspace.outlines_changed, self.current.workspace.listed):
            event.connect(self._follow_outlines)
        self.counts.counted.connect(self._follow_choices)
        self.jobs.changed.connect(self._follow_job)
        self._follow_job()

    @property
    def form(self) -> SpecForm[TrainSpec] | SpecForm[GanSpec]:
        return self.gan if self.kind.currentData() == GanSpec.command else self.classifier

    def spec(self, data: Path | None = None) -> TrainSpec | GanSpec:
        return self.form.spec(data=data or self.data.path, mpp=self.data.mpp, out=self.output.path)

    def train(self) -> None:
        def start(data: Path) -> None:
            self.jobs.start_new(lambda: self.spec(data))
            self._follow_choices()

        if self.data.path:
            start(self.data.path)
            return
        write, folder = self._outline_writer(), unused("outlines")
        self.tasks.start("Saving the outlines", single_step("Saving", lambda: write(folder)), start)

    def _outline_writer(self) -> Callable[[Path], Path]:
        entries = self.current.workspace.entries.values()
        slides = [(entry.path, entry.mpp, list(entry.outlines)) for entry in entries]
        return lambda folder: write_outlines(folder, slides)

    def _has_data(self) -> bool:
        is_outlined = any(entry.outlines for entry in self.current.workspace.entries.values())
        return bool(self.data.path) or (is_outlined and self.form is self.classifier)

    def _counting(self) -> tuple[str, Work[Counts]] | None:
        if self.form is self.gan or not self._has_data():
            return None
        path, write = self.data.path, self._outline_writer()
        spec = self.classifier.spec(data=path or Path(), mpp=self.data.mpp, out=self.output.path)
        if spec.encoder:
            side, mpp = _usual_field(str(spec.encoder))
            field = {"patch_size": spec.patch_size or side, "patch_mpp": spec.patch_mpp or mpp}
            spec = spec.model_copy(update=field)

        def work() -> Iterator[Progress[Counts]]:
            with TemporaryDirectory() as folder:
                items = spec.load(DataPath(path or write(Path(folder))))
                shape = patch_field(items, spec)
                yield from iter_patch_counts(items, shape, spec.rules, spec.quality)

        return "Patches to learn from:", work

    def _use(self) -> None:
        assert self.jobs.record
        if self.jobs.record.kind != GanSpec.command:
            open_widget(self.current.viewer, "Heatmap").models.choose(self.jobs.record.out)
            return
        controls = open_widget(self.current.viewer, "Compare stains").controls
        controls.ticks[GAN_MIX].setChecked(True)
        controls.gan.choose(self.jobs.record.out)

    def _follow_outlines(self, *_: object) -> None:
        if not self.data.path:
            self.counts.recount()

    def _follow_choices(self) -> None:
        counts, has_data = self.counts.counts, self._has_data()
        self.output.offer("model")
        self.train_button.setEnabled(has_data)
        missing = _NO_LABS if self.form is self.gan else _NO_OUTLINES
        advice = "" if counts is None else " ".join(shortage_lines(counts))
        self.hint.say(advice if has_data else missing, is_error=bool(has_data and advice))
        self.classifier.hide(NETWORK_OPTIONS if self.encoders.value else ["features"])
        for each in (self.classifier, self.gan):
            each.more.setVisible(each is self.form)

    def _follow_job(self) -> None:
        self._follow_choices()
        record = self.jobs.record
        self.use_button.setVisible(is_done := bool(record and record.state == "done"))
        self.outcome.show_result([])
        if record and is_done:
            with suppress(ModelError):  # It is a HistAuGAN, or has been moved.
                self._show_accuracy(record.out)

    def _show_accuracy(self, model: Path) -> None:
        config, picture = find_classifier(model)[1], run_path(model) / MISTAKES
        found, mistakes = held_out_of(config), picture.read_bytes() if picture.exists() else None
        if found:
            is_head = config.context.encoder is not None
            lines = found.plain_lines() if is_head else held_out_lines(config)
            self.outcome.show_result(lines, found.classes, found.confusion, mistakes)
        else:
            self.outcome.show_result(held_out_lines(config))


def _usual_field(encoder: str) -> tuple[int, float]:
    """Its patch's side and µm/px, without loading or downloading it."""
    config = bundled_classifiers().get(encoder, BUNDLED / "encoders" / encoder) / CONFIG
    with suppress(OSError, ValueError, KeyError):
        found = json.loads(config.read_bytes())
        return found["patch_size_pixels"], found["spacing_um_px"]
    return FOUNDATIONS[encoder].side if encoder in FOUNDATIONS else 224, 0.5
