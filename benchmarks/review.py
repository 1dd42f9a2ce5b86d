"""The rating window. Run it on an idle machine that has a display:

xvfb-run -a -s "-screen 0 1920x1200x24" python benchmarks/review.py [PART ...]
"""

import statistics
import tempfile
import time
from pathlib import Path

import inputs
from peers import WORK, report, run_parts
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

import stainshift
from stainshift.gui.review.window import open_study


def key_to_next_case(what, make):
    """Until the answer is on the disk and the whole window is painted again. Target: 100 ms."""
    application, slide = QApplication.instance() or QApplication([]), inputs.slide(4096, 4096)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        study = make(slide, Path(folder, "study"), Path(folder, "key.json"))
        window, times = open_study(study, "Simulated", None), []
        window.resize(application.primaryScreen().size())
        QTest.qWaitForWindowActive(window)
        for case in range(1, study.about.count):
            QTest.qWait(20)
            start = time.perf_counter()
            QTest.keyClick(window, "1")
            window.repaint()
            application.processEvents()
            times.append(1e3 * (time.perf_counter() - start))
            assert window.case == case
        window.close()
    report(what, f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms")


def pairs():
    key_to_next_case(
        "Key press to the next pair of 512 px",
        lambda *places: stainshift.new_review(*places, ["macenko", "reinhard"], seed=0),
    )


def audit():
    key_to_next_case(
        "Key press to an audit's next patch",
        lambda *places: stainshift.new_audit(*places, model="colon-tissue", against="colon-tissue"),
    )


if __name__ == "__main__":
    run_parts(pairs, audit)
