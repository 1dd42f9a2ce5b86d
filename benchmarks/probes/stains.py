"""stains.py ours|peers SOURCE REFERENCE: the median seconds of each job."""

import json
import statistics
import sys
import time

import numpy as np
from PIL import Image

who, *paths = sys.argv[1:]
source, reference = (np.array(Image.open(path).convert("RGB")) for path in paths)
middle = slice(768, 1280)
medium = source[middle, middle].copy()
tiles = [
    source[y : y + 256, x : x + 256].copy() for y in (512, 768, 1024) for x in (512, 768, 1024)
]


def seconds(job, inputs):
    job(inputs[0])
    times = []
    for image in inputs:
        start = time.perf_counter()
        job(image)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


if who == "ours":
    import stainshift

    profile = stainshift.stain_profile(reference)
    apply = stainshift.fit_stain(source, profile)

    def macenko(image):
        return stainshift.fit_stain(image, profile)(image)

    def spcn_fit(image):
        return stainshift.fit_stain(image, profile, "spcn")

    def reinhard(image):
        return stainshift.fit_stain(image, profile, "reinhard")(image)
else:
    import macenko_pca
    import staintools
    import torch
    import torchstain

    matrices = [
        macenko_pca.rgb_separate_stains_macenko_pca(x.astype("f4")) for x in (source, reference)
    ]
    torch_normaliser = torchstain.normalizers.MacenkoNormalizer(backend="torch")
    torch_normaliser.fit(torch.from_numpy(reference).permute(2, 0, 1).float())
    colour_normaliser = staintools.ReinhardColorNormalizer()
    colour_normaliser.fit(reference)
    spcn_fit, reinhard = staintools.StainNormalizer("vahadane").fit, colour_normaliser.transform

    def apply(image):
        amounts = macenko_pca.rgb_color_deconvolution(image.astype("f4"), matrices[0])
        return macenko_pca.reconstruct_rgb(amounts, matrices[1]).astype(np.uint8)

    def macenko(image):
        return torch_normaliser.normalize(
            torch.from_numpy(image).permute(2, 0, 1).float(), stains=False
        )


jobs = {
    "Applying a fitted map, 2048 px": (apply, [source] * 15),
    "Macenko, fit and apply, 2048 px": (macenko, [source] * 9),
    "Macenko, fit and apply, 256 px": (macenko, tiles * 10),
    "SPCN fit, 512 px": (spcn_fit, [medium] * 5),
    "Reinhard, fit and apply, 2048 px": (reinhard, [source] * 9),
}
print(json.dumps({name: seconds(*job) for name, job in jobs.items()}))
