"""reading.py tiles|views ours|peer SLIDE. No place is read twice, so no cache helps."""

import json
import statistics
import sys
import time

import numpy as np

what, who, path = sys.argv[1:]
SIDE = 16384

if what == "tiles":
    places = [(x, y) for y in range(0, SIDE, 256) for x in range(0, SIDE, 256)]
    if who == "ours":
        import stainshift

        slide = stainshift.open_slide(path)

        def read(x, y):
            return slide.read(x, y, 256, 256)
    else:
        import openslide

        slide = openslide.OpenSlide(path)

        def read(x, y):
            return np.asarray(slide.read_region((x, y), 0, (256, 256)).convert("RGB"))
else:
    places = [(x, y) for y in range(77, SIDE - 1080, 2100) for x in range(99, SIDE - 1920, 2600)]
    if who == "ours":
        from stainshift.gui.reader import get_reader
    else:
        from napari_wsi.reader import wsi_reader_openslide as get_reader
    array = get_reader(path)(path)[0][0][0]

    def read(x, y):
        return np.asarray(array[y : y + 1080, x : x + 1920])


seconds = []
for x, y in np.random.default_rng(0).permutation(places).tolist():
    start = time.perf_counter()
    read(x, y)
    seconds.append(time.perf_counter() - start)
print(json.dumps(statistics.mean(seconds[1:])))
