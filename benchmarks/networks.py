"""The forward pass alone against OpenVINO, in float32 on one thread, in patches per CPU-second."""

import os
import sys

from peers import probe, report, run_parts


def compare(label, model, side):
    # OpenVINO's environment borrows this one's packages, so that both take turns in one process.
    variables = {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    found = probe("openvino", "forward_pass.py", model, side, variables=variables)
    ours, theirs = found["stainshift"], found["openvino"]
    report(
        f"{label}, {side} px",
        f"{ours['rate']:.0f} at batch {ours['batch']}, ready in {found['setup']:.2f} s, "
        f"probabilities within {found['difference']:.0e} of torch's",
        f"OpenVINO {theirs['rate']:.0f} at batch {theirs['batch']}",
        ours["rate"] / theirs["rate"],
    )


def mobilenet():
    compare("MobileNetV3 (colon-tissue)", "colon-tissue", 128)


def resnet():
    compare("ResNet-18", "resnet18", 224)


if __name__ == "__main__":
    run_parts(mobilenet, resnet)
