import pytest
from PIL import Image

import stainshift
from stainshift.data.items import Item

PER_CLASS = 48


@pytest.fixture(scope="module")
def tiles(tmp_path_factory, labs):
    """For each of two labs, the specimen's darkest and palest tiles, on four slides."""
    corners = [(y, x) for y in range(0, 660, 32) for x in range(0, 860, 32)]
    tissue = [(y, x) for y, x in corners if (labs["lab-a"][y:, x:][:32, :32, 1] < 215).mean() > 0.9]
    tissue.sort(key=lambda at: labs["lab-a"][at[0] :, at[1] :][:32, :32, 0].mean())
    found = {}
    for lab in ("lab-a", "lab-b"):
        folder, found[lab] = tmp_path_factory.mktemp(lab), []
        for label, chosen in (("dense", tissue[:PER_CLASS]), ("sparse", tissue[-PER_CLASS:])):
            for number, (y, x) in enumerate(chosen):
                path = folder / f"{label}-{number}.png"
                Image.fromarray(labs[lab][y : y + 32, x : x + 32]).save(path)
                found[lab].append(Item(path, label, patient=f"{label} {number % 2}", mpp=1))
    return found["lab-a"], found["lab-b"]


@pytest.fixture(scope="module")
def train(tmp_path_factory, tiles):
    def trained(arch, **options):
        options = {"pretrained": False, "augment": "geometric", "steps": 40} | options
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("STAINSHIFT_HOME", str(folder := tmp_path_factory.mktemp("source")))
            return stainshift.train(
                tiles[0], folder / "m", arch=arch, batch_size=8, device="cpu", **options
            )

    return trained


@pytest.fixture(scope="module")
def model(train):
    return train("test_resnet")
