"""encoding.py ours SLIDE ENCODER PRECISION ..., or peer SLIDE ENCODER BATCH ...

Patches per second of CPU time, from a grid of 224 px patches at 0.5 µm/px to their features. Ours
includes checking each patch's focus and writing the store. Neither includes finding the tissue.
"""

import json
import os
import resource
import sys
import tempfile
import time

who, path, name, *settings = sys.argv[1:]


def ours(precision):
    import stainshift
    from stainshift.core.progress import finish
    from stainshift.inference.slide_features import Encoding, SlideFeatures

    encoder, encoding = stainshift.load_encoder(name), Encoding(precision=precision, device="cpu")
    with tempfile.TemporaryDirectory() as os.environ["STAINSHIFT_HOME"]:
        features = SlideFeatures.open(stainshift.open_slide(path), encoder, encoding)
        start = time.process_time()
        return len(finish(features.encode())) / (time.process_time() - start)


def peer(batch):
    """In float32: on a CPU, its 16-bit option fails."""
    import lazyslide
    import torch
    from lazyslide_models import TimmModel

    model = TimmModel(name, **({"img_size": 224} if "vit" in name else {}))
    model.img_size = 224, 224
    model.encode_image(torch.zeros(1, 3, 224, 224))
    slide = lazyslide.open_wsi(path, store=None)
    slide.set_mpp(0.5)
    lazyslide.pp.find_tissues(slide)
    lazyslide.pp.tile_tissues(slide, 224, mpp=0.5)
    start = time.process_time()
    features = lazyslide.tl.feature_extraction(
        slide, model, device="cpu", batch_size=int(batch), return_features=True, pbar=False
    )
    return len(features) / (time.process_time() - start)


rates = {each: {"ours": ours, "peer": peer}[who](each) for each in settings}
print(json.dumps(rates | {"gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}))
