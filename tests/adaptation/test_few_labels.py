import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from support import PINK, PURPLE, config, filled, write_tiff

import stainshift
from stainshift.adaptation.head_fit import refit_head
from stainshift.core.errors import StainShiftError
from stainshift.models.config import ModelConfig, ModelContext
from stainshift.models.networks import create_network
from stainshift.models.saving import save_model
from stainshift.review.answers import CANNOT_TELL, OTHER
from stainshift.review.selection import choose_patches
from stainshift.slides.geometry import Box

BAND = Box(0, 96, 320, 64)  # of the slide, which is purple
UNCHECKED = {"quality": False}  # A plain purple band looks like a stroke of pen.


def tile(colour, side=32, seed=0):
    grain = np.random.default_rng(seed).integers(-6, 7, (side, side, 3))
    return (filled(side, side, colour) + grain).astype(np.uint8)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A head on a frozen encoder, which leans a little to pink whatever it sees."""
    torch.manual_seed(0)
    network = create_network("test_resnet", 2).eval()
    base = stainshift.Classifier("base", ModelConfig.model_validate(config()), network, "")
    head = stainshift.Head(np.zeros((2, base.encoder.width), np.float32), np.float32([0.3, 0]))
    made = stainshift.Classifier.on_encoder("m", base.encoder, head, base.classes, ModelContext())
    save_model(folder := tmp_path_factory.mktemp("models") / "m", made.config, made.network, "")
    return folder


@pytest.fixture
def slide(tmp_path):
    rgb = filled(320, 320, PINK, grain=6)
    rgb[BAND.y : BAND.bottom] = filled(BAND.height, 320, PURPLE, grain=6)
    (tmp_path / "lab").mkdir()
    return write_tiff(tmp_path / "lab" / "slide-alpha.tiff", rgb)


def outlined(slide, **boxes):
    features = [
        {
            "type": "Feature",
            "geometry": box.polygon().__geo_interface__,
            "properties": {"classification": {"name": name.replace("_", " ")}},
        }
        for name, box in boxes.items()
    ]
    path = slide.with_suffix(".geojson")
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    (table := slide.with_suffix(".csv")).write_text(f"path,annotations\n{slide.name},{path.name}")
    return table


def write_tiles(folder, counts, side=32, first=0):
    for number, (name, count) in enumerate(counts.items()):
        (folder / name).mkdir(parents=True)
        for index in range(first, first + count):
            rgb = tile(PINK if name == "pink" else PURPLE, side, 100 * number + index)
            Image.fromarray(rgb).save(folder / name / f"{index}.png")
    return folder


def calls_of(model):
    patches = np.stack([tile(PINK, seed=999), tile(PURPLE, seed=999)])
    return stainshift.load_classifier(model).predictor()(patches).argmax(1).tolist()


def boxes_of(key):
    stored = json.loads(key.read_text())
    return [Box(*case["box"]) for case in stored["patches"] or stored["chosen"]]


def rate(study, key, name="Simulated", changes=None):
    session = stainshift.RatingSession(study, name)
    for case, box in enumerate(boxes_of(key)):
        session.record(case, choice=(changes or {}).get(case, int(not box.overlap(BAND).is_empty)))


def test_chosen_labels_teach_a_model_and_never_judge_it(tmp_path, model, slide, command):
    study, key, taught = tmp_path / "study", tmp_path / "key.json", tmp_path / "taught"
    files = "--out", study, "--key", key, "--seed", 0, "--no-quality"
    status, printed = command("review", "label", slide, "--model", model, "--patches", 30, *files)
    assert status == 0 and "30 cases" in printed
    assert not {"slide-alpha", "chosen"} & set((study / "study.json").read_text().split('"'))
    adapt = "adapt", model, "--target", slide, "--labels", study, "--out", taught, "--no-quality"
    assert "Give its key too" in command(*adapt)[1]
    assert "no patch with a class yet" in command(*adapt, "--key", key)[1]
    rate(study, key)
    status, printed = command(*adapt, "--key", key)
    assert status == 0 and "30 labelled patches" in printed
    assert calls_of(model) == [0, 0] and calls_of(taught) == [0, 1]
    stored = (taught / "config.json").read_text()
    assert json.loads(key.read_text())["study"] in stored and "slide-alpha" not in stored
    with pytest.raises(StainShiftError, match="cannot judge"):
        stainshift.review_report(study, key, tmp_path / "report.html")

    # The record is inherited, holds for either model of an audit, and knows a renamed copy.
    child = stainshift.adapt(taught, slide, tmp_path / "child", **UNCHECKED)
    copy, audit_key = shutil.copy(slide, tmp_path / "other.tiff"), tmp_path / "audit.json"
    audit = stainshift.new_audit(
        copy, tmp_path / "audit", audit_key, model=model, against=child, **UNCHECKED
    )
    assert audit.about.count == 70 and not {*boxes_of(audit_key)} & {*boxes_of(key)}
    rate(audit, audit_key)
    report = stainshift.review_report(audit.folder, audit_key, tmp_path / "report.html")
    assert "30 of the patches were left out" in report.lines()[-1]

    # A second round asks about other patches, and an audit's answers teach too.
    again = tmp_path / "again.json"
    stainshift.new_labelling(slide, tmp_path / "again", again, model=taught, **UNCHECKED)
    assert not {*boxes_of(again)} & {*boxes_of(key)}
    last = stainshift.adapt(
        taught, slide, tmp_path / "last", labels=audit.folder, key=audit_key, **UNCHECKED
    )
    assert len(last.config.context.labelled.studies) == 2 and calls_of(last) == [0, 1]
    assert "adapted to this lab's look already" in last.config.context.adaptation["remark"]
    with pytest.raises(StainShiftError, match="only patches whose labels"):
        stainshift.new_audit(
            slide, tmp_path / "x", tmp_path / "x.json", model=last, against=model, **UNCHECKED
        )


def test_raters_vote_and_the_slide_may_have_moved(tmp_path, model, slide):
    key, copies = tmp_path / "key.json", tmp_path / "copies"
    study = stainshift.new_labelling(slide, tmp_path / "study", key, model=model, patches=20)
    first = {0: CANNOT_TELL, 1: OTHER, 2: 0, 3: CANNOT_TELL}
    for name, changes in (("A", first), ("B", {0: CANNOT_TELL, 1: OTHER, 2: 1})):
        rate(shutil.copytree(study.folder, copies / name), key, name, changes)
    moved, answers = slide.parent.rename(tmp_path / "moved"), {"labels": copies, "key": key}
    taught = stainshift.adapt(model, moved, tmp_path / "taught", **answers)
    (boxes,) = taught.config.context.labelled.images.values()
    assert boxes == sorted(boxes_of(key)[3:])
    assert "3 more got no class" in taught.config.context.adaptation["remark"]
    write_tiff(moved / slide.name, filled(320, 320, PINK, grain=9))
    with pytest.raises(StainShiftError, match=r"slide-alpha.tiff, which has been moved or changed"):
        stainshift.adapt(model, moved, tmp_path / "other", **answers)


def test_tiles_at_another_scale_teach_and_are_not_evaluated(tmp_path, model, slide):
    tiles = write_tiles(tmp_path / "tiles", {"pink": 6, "Purple": 6, "Cannot tell": 2}, side=64)
    taught = stainshift.adapt(model, slide, tmp_path / "taught", labels=tiles, labels_mpp=0.5)
    assert calls_of(taught) == [0, 1]
    test = write_tiles(tmp_path / "test", {"pink": 2, "purple": 3}, side=64, first=50)
    for path in sorted(tiles.glob("pink/*.png"))[:4]:
        Image.open(path).save(test / "pink" / f"copy-{path.stem}.tiff")
    result = stainshift.evaluate(model, test, tmp_path / "e.html", against=taught, mpp=0.5)
    assert (result.summary["count"], result.summary["left_out"]) == (5, 4)
    for text in (result.lines()[-1], (tmp_path / "e.html").read_text(encoding="utf-8")):
        assert "4 of the patches were left out" in text


def test_outlines_teach_and_what_overlaps_them_is_not_evaluated(tmp_path, model, slide):
    outlined(slide, pink=Box(0, 0, 160, 64), purple=Box(0, 96, 160, 64), cannot_tell=BAND)
    taught = stainshift.adapt(model, slide, tmp_path / "taught", labels=slide.parent, **UNCHECKED)
    assert calls_of(taught) == [0, 1]
    table = outlined(slide, pink=Box(0, 0, 320, 96), purple=BAND)
    assert stainshift.evaluate(taught, table, **UNCHECKED).summary["left_out"] == 20
    record, opened = taught.config.context.labelled, stainshift.open_slide(slide)
    boxes = [Box(159, 63, 48, 20), Box(160, 0, 48, 48), Box(0, 64, 32, 32)]
    assert record.overlap(opened, boxes).tolist() == [True, False, False]


def test_bad_labels_stop_it_before_the_work_and_label_rules_still_pass(tmp_path, model, slide):
    tiles = write_tiles(tmp_path / "tiles", {"pink": 2, "mauve": 2})
    for labels, cause in ((tiles, "the label 'mauve'"), (slide, "has no label")):
        with pytest.raises(StainShiftError, match=cause):
            stainshift.adapt(model, slide, tmp_path / "out", labels=labels, labels_mpp=1)
    assert not list(tmp_path.glob("out*"))
    groups = {"purple": ["mauve"]}
    joined = stainshift.adapt(model, slide, tmp_path / "a", labels=tiles, mpp=1, groups=groups)
    assert len(joined.config.context.labelled.images) == 4
    ruled = stainshift.adapt(
        model, slide, tmp_path / "b", labels=stainshift.LabelRules(groups=groups)
    )
    assert ruled.config.context.adaptation["settings"]["labels"]["groups"] == groups


def clouds(counts, rng, width=20):
    classes = np.repeat(np.arange(len(counts)), counts)
    features = rng.normal(size=(len(classes), width)) + 4 * np.eye(width)[classes]
    return features.astype(np.float32), classes


def recalls(head, count, rng):
    features, classes = clouds([500] * count, rng)
    logits = head.logits(features)
    calls = logits.argmax(1) if logits.shape[1] > 1 else logits[:, 0] < 0
    return np.bincount(classes, calls == classes) / 500


@pytest.mark.parametrize("are_chosen", [False, True])
@pytest.mark.parametrize("counts", [[600, 0, 0], [300, 300, 0]])
def test_a_class_without_labels_is_not_unlearned(counts, are_chosen):
    rng, head = np.random.default_rng(0), stainshift.Head(2 * np.eye(3, 20, dtype=np.float32))
    features, classes = clouds(counts, rng)
    rows = choose_patches(features, head(features), 50, rng)
    refitted = refit_head(head, features, features[rows], classes[rows], are_chosen)
    assert recalls(refitted, 3, rng).min() > 0.9


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_that_the_model_misses_is_found_and_learned(outputs, seed):
    rng, weight = np.random.default_rng(seed), np.eye(2, 20, dtype=np.float32)
    head = stainshift.Head(weight, np.float32([6, 0]))
    features, classes = clouds([980, 20], rng)
    rows = choose_patches(features, head(features), 50, rng)
    assert len(set(rows)) == 50 and classes[rows].sum() >= 10
    if outputs == 1:
        head = stainshift.Head(weight[:1] - weight[1:], 6.0)
    refitted = refit_head(head, features, features[rows], classes[rows], are_chosen=True)
    assert recalls(head, 2, rng).min() < 0.2 and recalls(refitted, 2, rng).min() > 0.9


def test_few_or_identical_patches_can_be_chosen_and_learned_from():
    head, rng = stainshift.Head(np.eye(2, 5, dtype=np.float32)), np.random.default_rng(0)
    for features in (np.ones((3, 5), np.float32), np.zeros((1, 5), np.float32)):
        rows = choose_patches(features, head(features), 50, rng)
        assert sorted(rows) == list(range(len(features)))
        assert np.isfinite(refit_head(head, features, features, rows * 0, True)(features)).all()
