"""first_use.py IMAGE: seconds for the first apply in a new process."""

import json
import sys
import time

import stainshift

start = time.perf_counter()
restain = stainshift.fit_stain(sys.argv[1], "centre-0")
pixels = stainshift.open_slide(sys.argv[1]).read(0, 0, 256, 256)
fitted = time.perf_counter()
restain(pixels)
print(json.dumps({"fit": fitted - start, "apply": time.perf_counter() - fitted}))
