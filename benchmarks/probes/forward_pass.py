"""One network in StainShift and in OpenVINO, by turns, each at its best batch size."""

import json
import statistics
import sys
import time
from functools import partial

import openvino
import torch

from stainshift.models.catalogue import find_classifier
from stainshift.models.fusion import optimised
from stainshift.models.networks import create_network, is_backbone, load_network

BATCHES, ROUNDS, TURN_SECONDS = (4, 8, 16, 24), 9, 0.1
ONE_THREAD = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False}


def rate(call, batch):
    start, patches = time.process_time(), 0
    while (spent := time.process_time() - start) < TURN_SECONDS:
        call()
        patches += batch
    return patches / spent


name, side = sys.argv[1], int(sys.argv[2])
torch.set_num_threads(1)
torch.manual_seed(0)
if is_backbone(name):
    network = create_network(name, 8).eval()
else:
    network = load_network(*find_classifier(name), trust=False)[0]
images = torch.randn(max(BATCHES), 3, side, side)
converted = openvino.convert_model(network, example_input=images[:2])
start = time.process_time()
ours = optimised(network, (side, side), torch.device("cpu"), torch.float32)
found = {"setup": time.process_time() - start}

calls = {}
for batch in BATCHES:
    converted.reshape([batch, 3, side, side])
    settings = ONE_THREAD | {"INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.compile_model(converted, "CPU", settings).create_infer_request()
    calls["openvino", batch] = partial(request.infer, images[:batch].numpy(), share_inputs=True)
    channels_last = images[:batch].contiguous(memory_format=torch.channels_last)
    calls["stainshift", batch] = partial(ours, channels_last)

with torch.inference_mode():
    change = ours(channels_last).softmax(1) - network(images).softmax(1)
    found["difference"] = change.abs().max().item()
    rounds = [{key: rate(call, key[1]) for key, call in calls.items()} for _ in range(ROUNDS)]
for who in ("stainshift", "openvino"):
    rates = {batch: statistics.median(each[who, batch] for each in rounds) for batch in BATCHES}
    found[who] = {"rate": max(rates.values()), "batch": max(rates, key=rates.get), "all": rates}
print(json.dumps(found))
