"""Writes `0.1.0.tar.xz` and `0.1.0.json`. Run it with release 0.1.0 on PYTHONPATH, not this tree.

The inputs are made of flat blocks, so that the studies' uncompressed pictures pack small.
"""

import json
import os
import sys
import tarfile
from pathlib import Path

import numpy as np
import shapely
import tifffile
from PIL import Image

HERE, LAB = Path(__file__).resolve().parent, Path("/data/lab")
os.environ["STAINSHIFT_HOME"] = str(LAB / "home")
STAINS = {
    "a": [[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]],
    "b": [[0.55, 0.76, 0.35], [0.20, 0.90, 0.38]],
}
TRAINING = {"arch": "test_efficientnet", "pretrained": False, "batch_size": 8, "device": "cpu"}


def tissue(lab, nuclei, shape, rng):
    blocks = (shape[0] // 8, shape[1] // 8)
    amounts = np.stack([rng.random(blocks) < nuclei, rng.choice([0.3, 0.5, 0.8], blocks)], -1)
    rgb = 245 * np.exp(-(amounts * [1.3, 1]) @ STAINS[lab])
    return rgb.astype(np.uint8).repeat(8, 0).repeat(8, 1)


def write_inputs():
    rng, rows = np.random.default_rng(0), ["path,label,patient"]
    for folder in ("tiles", "slides"):
        Path(folder).mkdir()
    for number in range(16):
        label, nuclei = (("dense", 0.7), ("sparse", 0.1))[number % 2]
        Image.fromarray(tissue("a", nuclei, (32, 32), rng)).save(f"tiles/{number}.png")
        rows.append(f"tiles/{number}.png,{label},P{number // 2}")
    Path("tiles.csv").write_text("\n".join(rows))
    for lab in STAINS:
        rgb = np.full((192, 256, 3), 245, np.uint8)
        rgb[32:160, 32:96] = tissue(lab, 0.7, (128, 64), rng)
        rgb[32:160, 96:224] = tissue(lab, 0.1, (128, 128), rng)
        scale = {"resolution": (1e4, 1e4), "resolutionunit": "CENTIMETER"}
        tifffile.imwrite(f"slides/{lab}.tiff", rgb, tile=(64, 64), compression="zlib", **scale)
    Path("slides.csv").write_text("path,patient,site\nslides/a.tiff,A,a\nslides/b.tiff,B,b")


def stop_after(work, steps):
    for step in work:
        if (step.stage, step.done) == ("Training", steps):
            work.close()


def write_all():
    from stainshift.cohorts.drawn import add_outlines
    from stainshift.training.settings import GanSettings, TrainSettings

    import stainshift
    from stainshift.jobs.background import tracked
    from stainshift.training.gan import iter_train_gan
    from stainshift.training.train import iter_train

    def command(line):
        assert os.spawnv(os.P_WAIT, sys.executable, [sys.executable, "-m", *line.split()]) == 0

    slide, values = stainshift.open_slide("slides/b.tiff"), {}
    field = slide.read(64, 64, 64, 64)
    patches = np.stack([slide.read(x, 64, 32, 32) for x in (32, 80, 160)])

    stainshift.train("tiles.csv", "trained", mpp=1, steps=60, augment="geometric", **TRAINING)
    stainshift.adapt("trained", "slides/b.tiff", "adapted", method="batch-norm")
    stainshift.adapt("trained", "slides/b.tiff", "ensemble", method="macenko", references=2)
    for name in ("trained", "adapted", "ensemble"):
        values[name] = stainshift.load_classifier(name).for_slide(slide)(patches).tolist()

    items = stainshift.load_data("tiles.csv", 1)
    work = iter_train(items, Path("unfinished"), TrainSettings(steps=4, **TRAINING))
    line = "train tiles.csv --out unfinished --mpp 1 --steps 4 --arch test_efficientnet"
    line += " --no-pretrained --batch-size 8 --device cpu"
    stop_after(tracked(work, line.split(), Path("unfinished")), 2)

    small = {"steps": 4, "width": 4, "crop": 32, "batch_size": 2, "device": "cpu"}
    gan = stainshift.train_gan("slides.csv", "gan", **small)
    values["gan"] = gan.fit(slide, domain="a")(field).mean((0, 1)).tolist()
    items = stainshift.load_data("slides.csv")
    stop_after(iter_train_gan(items, Path("unfinished-gan"), GanSettings(**small)), 2)

    stainshift.save_profile(stainshift.stain_profile("slides/a.tiff"), "profile.json")
    restained = stainshift.fit_stain(slide, "profile.json", method="macenko")(field)
    values["profile"] = restained.mean((0, 1)).tolist()

    command("stainshift heatmap slides.csv --model trained --out heatmaps")
    heatmap = stainshift.load_heatmap("heatmaps/b.zarr")
    values["heatmap"] = heatmap.to_dataframe().to_dict("list")
    values["areas"] = heatmap.class_areas()

    stainshift.restain("slides.csv", "restained", "macenko", reference="profile.json")
    for name in ("b.tiff", "b.ome.tiff", "b.ome.zarr"):
        stainshift.restain(slide.path, name, "macenko", reference="profile.json")
        values[name] = stainshift.open_slide(name).read(64, 64, 64, 64).mean((0, 1)).tolist()

    studies = {
        "similarity": stainshift.new_review(
            "slides.csv", "similarity", "similarity-key.json", ["macenko", "reinhard"],
            reference="profile.json", tiles=3, side=64, seed=1,
        ),
        "audit": stainshift.new_audit(
            "slides.csv", "audit", "audit-key.json", model="adapted", against="trained",
            patches=10, seed=1,
        ),
    }  # fmt: skip
    for name, study in studies.items():
        for step, rater in enumerate(("Ann", "Bo"), 1):
            session = stainshift.Sitting(study, rater)
            for case in range(study.about.count):
                session.record(case, choice=case // step % len(study.about.choices), seconds=2.0)
            session.record(0, choice=1, comment="Second look", x=0.25, y=0.5)
        stainshift.review_report(name, f"{name}-key.json", f"{name}-report.html")

    drawn = {"dense": [shapely.box(32, 32, 96, 160)], "sparse": [shapely.box(96, 32, 224, 96)]}
    add_outlines(LAB / "drawn", slide, drawn)
    evaluation = stainshift.evaluate("trained", "tiles.csv", against="adapted", mpp=1)
    Path("evaluation.json").write_text(json.dumps(evaluation.summary, indent=1))
    return values


def packed(entry):
    """Figures are never read again, and take room."""
    is_figure = ".run/" in entry.name and entry.name.endswith(".png")
    entry.uname = entry.gname = ""
    return None if is_figure or entry.name.endswith(".html") else entry


if __name__ == "__main__":
    LAB.mkdir(parents=True)
    os.chdir(LAB)
    write_inputs()
    (HERE / "0.1.0.json").write_text(json.dumps(write_all()) + "\n")
    with tarfile.open(HERE / "0.1.0.tar.xz", "w:xz", preset=9) as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=packed)
