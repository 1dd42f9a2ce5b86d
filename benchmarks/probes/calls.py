"""calls.py JSON: each of {feature: [function, options]} in turn, once a model is loaded."""

import json
import os
import sys
import tempfile
from functools import partial

from own_cost import cost_of

import stainshift

stainshift.load_classifier("colon-tissue")
costs = {}
for feature, (name, options) in json.loads(sys.argv[1]).items():
    with tempfile.TemporaryDirectory() as os.environ["STAINSHIFT_HOME"]:
        costs[feature] = cost_of(partial(getattr(stainshift, name), **options))
print(json.dumps(costs))
