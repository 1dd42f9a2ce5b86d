"""Telling a scanner's resolution from a printer's."""

# 72, 300 or 2400 dpi is 353, 85 or 10.6 µm/px: a default of some program, never a microscope's.
_PLAUSIBLE_MPP = (0.02, 10.0)
_MAX_ANISOTROPY = 1.05

MICRONS_PER_UNIT = {
    **dict.fromkeys(["nm", "nanometer"], 1e-3),
    **dict.fromkeys(["µm", "μm", "\\u00B5m", "um", "micron", "micrometer"], 1.0),
    **dict.fromkeys(["mm", "millimeter"], 1e3),
    **dict.fromkeys(["cm", "centimeter"], 1e4),
    **dict.fromkeys(["in", "inch"], 25400.0),
    **dict.fromkeys(["m", "meter"], 1e6),
}


def plausible_mpp(
    x: object, y: object, unit: str | None = "µm", y_unit: str | None = None
) -> float | None:
    """µm per pixel from a pixel's width and height in `unit`, or None if they cannot be meant."""
    try:
        sides = [
            float(str(side).replace(",", ".")) * MICRONS_PER_UNIT[its_unit or ""]
            for side, its_unit in ((x, unit), (y, y_unit or unit))
        ]
    except (KeyError, ValueError):
        return None
    low, high = _PLAUSIBLE_MPP
    if all(low <= side <= high for side in sides) and max(sides) <= _MAX_ANISOTROPY * min(sides):
        return round(sum(sides) / 2, 9)
    return None
