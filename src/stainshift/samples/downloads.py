"""Public slides, fetched only when the user asks for one."""

from dataclasses import dataclass
from pathlib import Path

import pooch

from stainshift.core.errors import DataError, one_line
from stainshift.core.user_folders import downloads_folder

_OPENSLIDE_DATA = "https://openslide.cs.cmu.edu/download/openslide-testdata/Aperio/"


@dataclass(frozen=True)
class Download:
    url: str
    sha256: str

    def fetch(self) -> Path:
        """The file, from the user's cache if it is there and whole."""
        folder = downloads_folder()
        name = self.url.rpartition("/")[2]
        try:
            return Path(pooch.retrieve(self.url, f"sha256:{self.sha256}", name, folder))
        except (OSError, ValueError) as cause:
            raise DataError(f"{self.url} cannot be downloaded: {one_line(cause)}.") from cause


# OpenSlide's test data, CC0.
CMU_SMALL = Download(
    _OPENSLIDE_DATA + "CMU-1-Small-Region.svs",
    "ed92d5a9f2e86df67640d6f92ce3e231419ce127131697fbbce42ad5e002c8a7",
)
CMU_WHOLE = Download(
    _OPENSLIDE_DATA + "CMU-1.svs",
    "00a3d54482cd707abf254fe69dccc8d06b8ff757a1663f1290c23418c480eb30",
)
