import pickle

import numpy as np
import pytest
import torch
from skimage.color import hsv2rgb, rgb2hsv
from support import GLASS, filled, noise

from stainshift import StainShiftError, augmentation
from stainshift.methods import AUGMENTATIONS, COLOUR_AUGMENTATIONS
from stainshift.stains.augment.colour import _shift_hue_and_saturation

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.fixture
def batch(labs):
    return torch.tensor(labs["lab-a"][300:364, 400:464]).permute(2, 0, 1).repeat(12, 1, 1, 1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", list(AUGMENTATIONS)[1:])
def test_seeded_batched_and_different_for_each_image(batch, name, device):
    images = batch.to(device) / 255
    kept, augment = images.clone(), augmentation(name, seed=3)
    first, second = augment(images), augment(images)
    assert torch.equal(images, kept)
    assert first.shape == images.shape and 0 <= first.min() <= first.max() <= 1
    assert torch.allclose(
        first.cpu(), pickle.loads(pickle.dumps(augmentation(name, 3)))(batch / 255), atol=1e-2
    )
    assert not torch.equal(first, second)
    assert len(first.flatten(1).unique(dim=0)) >= 5
    assert augment(batch[0, :, :40]).shape == (3, 40, 64) and augment(batch).dtype == torch.uint8


@pytest.mark.parametrize("name", COLOUR_AUGMENTATIONS)
def test_without_geometry_no_pixel_moves_and_blank_tiles_survive(batch, name):
    augment = augmentation(name, geometric=False)
    greys = torch.cat([batch[:1], augment(batch)]).float().mean(1).flatten(1)
    assert np.nanmedian(np.corrcoef(greys)[0, 1:]) > 0.95
    assert augment(torch.stack([torch.zeros(3, 9, 9), torch.ones(3, 9, 9)])).isfinite().all()


@pytest.mark.parametrize("name", ["macenko-jitter", "spcn-jitter", "histaugan"])
@pytest.mark.parametrize("glass", [GLASS, (225, 224, 228)])
def test_glass_is_left_alone(batch, name, glass):
    batch = batch.minimum(torch.tensor(glass, dtype=torch.uint8).view(3, 1, 1))
    batch[:, :, :24] = torch.tensor(filled(24, 64, glass)).permute(2, 0, 1)
    change = (augmentation(name, geometric=False)(batch).int() - batch).abs().float()
    assert change[:, :, :24].max() <= 1 and change[:, :, 24:].mean() > 4


def test_hue_and_saturation_agree_with_scikit_image():
    rgb = noise(20, 20) / 255
    hsv = rgb2hsv(rgb)
    hsv[..., 0], hsv[..., 1] = (hsv[..., 0] - 0.3) % 1, (hsv[..., 1] * 1.4).clip(0, 1)
    ours = _shift_hue_and_saturation(torch.tensor(rgb).permute(2, 0, 1)[None], -0.3, 1.4)
    assert np.allclose(ours[0].permute(1, 2, 0), hsv2rgb(hsv), atol=1e-6)


def test_normalised_or_channels_last_input_is_refused(batch):
    for images, message in (
        (batch / 127 - 1, "before normalising"),
        (batch.mT.transpose(1, 3), "shape"),
    ):
        with pytest.raises(StainShiftError, match=message):
            augmentation("liu")(images)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_loader_workers_do_not_repeat_each_other(batch):
    augment = augmentation("liu")
    loader = torch.utils.data.DataLoader(batch[:4], None, collate_fn=augment, num_workers=2)
    assert len(torch.stack([*loader, *loader]).flatten(1).unique(dim=0)) == 8
