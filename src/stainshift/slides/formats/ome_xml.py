"""What OME-XML says of an image, in a TIFF file or beside a zarr store."""

from xml.etree.ElementTree import Element

from stainshift.slides.fluorescence import names_fluorescence
from stainshift.slides.formats.resolution import plausible_mpp

_BRIGHTFIELD_NAMES = {"r", "g", "b", "red", "green", "blue"}


def read_images(xml: str | bytes) -> list["OmeImage"]:
    from defusedxml.ElementTree import fromstring

    return [OmeImage(each) for each in fromstring(xml).iterfind("{*}Image")]


class OmeImage:
    def __init__(self, image: Element) -> None:
        self.name = image.get("Name", "")
        self._pixels = next(image.iterfind("{*}Pixels"), image).attrib
        self._channels = [each.attrib for each in image.iterfind("{*}Pixels/{*}Channel")]
        self.size = int(self._pixels.get("SizeX", 0)), int(self._pixels.get("SizeY", 0))
        self.bits = int(self._pixels.get("SignificantBits", 0))

    @property
    def has_resolution(self) -> bool:
        return "PhysicalSizeX" in self._pixels

    @property
    def mpp(self) -> float | None:
        axes = "X", "Y" if "PhysicalSizeY" in self._pixels else "X"
        x, y = (self._pixels.get(f"PhysicalSize{axis}") for axis in axes)
        return plausible_mpp(x, y, *(self._pixels.get(f"PhysicalSize{a}Unit", "µm") for a in axes))

    @property
    def colours(self) -> list[str]:
        """In hexadecimal. OME holds a colour as RGBA in a signed integer."""
        return [f"{int(each.get('Color', -1)) >> 8 & 0xFFFFFF:06X}" for each in self._channels]

    @property
    def is_fluorescence(self) -> bool:
        return any(map(_is_fluorescence, self._channels))


def _is_fluorescence(channel: dict[str, str]) -> bool:
    methods = [
        channel.get(key) for key in ("ContrastMethod", "IlluminationType", "AcquisitionMode")
    ]
    if {"Brightfield", "BrightField", "Transmitted"} & set(methods):
        return False
    name = channel.get("Name", "")
    # Some cameras give a wavelength for each of red, green and blue.
    is_colour = name.lower() in _BRIGHTFIELD_NAMES or channel.get("SamplesPerPixel") == "3"
    has_wavelength = any(channel.get(f"{kind}Wavelength") for kind in ("Excitation", "Emission"))
    return names_fluorescence([name, channel.get("Fluor"), *methods]) or (
        has_wavelength and not is_colour
    )
