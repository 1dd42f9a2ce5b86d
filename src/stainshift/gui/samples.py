"""File > Open Sample."""

from concurrent.futures import ThreadPoolExecutor, wait

from qtpy.QtWidgets import QApplication, QProgressDialog

from stainshift.gui.reader import read_layers
from stainshift.gui.slide_layers import LayerData
from stainshift.samples import downloads
from stainshift.samples.cohort import sample_slide


def lab_a() -> list[LayerData]:
    return read_layers(str(sample_slide("lab-a")))


def lab_b() -> list[LayerData]:
    return read_layers(str(sample_slide("lab-b")))


def lab_c() -> list[LayerData]:
    return read_layers(str(sample_slide("lab-c")))


def cmu_small() -> list[LayerData]:
    return _downloaded(downloads.CMU_SMALL)


def cmu_whole() -> list[LayerData]:
    return _downloaded(downloads.CMU_WHOLE)


def _downloaded(download: downloads.Download) -> list[LayerData]:
    """napari wants the layer at once, so the window is kept alive from here."""
    with ThreadPoolExecutor(1) as pool:
        fetching = pool.submit(download.fetch)
        if QApplication.instance() and wait([fetching], 0.3).not_done:
            dialog = QProgressDialog("Downloading the sample slide…", "", 0, 0)
            dialog.setCancelButton(None)
            dialog.setModal(True)
            dialog.show()
            while wait([fetching], 0.03).not_done:
                QApplication.processEvents()
            dialog.close()
    return read_layers(str(fetching.result()))
