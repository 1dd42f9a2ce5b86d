"""The legend and the panes' captions, as pictures for the canvas."""

from html import escape

import numpy as np
from napari._qt.utils import QImg2array
from numpy.typing import NDArray
from qtpy.QtCore import Qt
from qtpy.QtGui import QImage
from qtpy.QtWidgets import QLabel

from stainshift.heatmaps.overlays import UNSCORED_COLOUR, Overlay

FLICK_KEY = "H"
_MAX_ROWS, _MAX_LETTERS = 12, 48
_STYLE = "background: white; color: black; font-size: 12px; padding: 2px 4px"


def _text(words: str) -> str:
    return escape(words if len(words) <= _MAX_LETTERS else f"{words[:22]}…{words[-25:]}")


def caption_html(title: str, remark: str = "") -> str:
    return "<br>".join(filter(None, (f"<b>{_text(title)}</b>", _text(remark))))


def legend_html(overlay: Overlay, is_shown: bool, is_filled: bool) -> str:
    if not is_shown:
        return f"Map hidden. Press <b>{FLICK_KEY}</b> to show it."
    rows = [f"<b>{_text(overlay.title)}</b>"]
    if overlay.names is None:
        low, colours = overlay.threshold, overlay.coloured(np.linspace(overlay.threshold, 1, 8))
        scale = "".join(f'<font color="#{bytes(c[[3, 0, 1, 2]]).hex()}">█</font>' for c in colours)
        outlined = f'<font color="{overlay.colours[-1][:7]}">■</font> {100 * low:.0f} % or more'
        rows.append(f"{100 * low:.0f} % {scale} 100 %" if is_filled else outlined)
    key = [f'<font color="{c}">■</font> {_text(name)}' for name, c in overlay.key.items()]
    rows += key[:_MAX_ROWS] + [f"and {len(key) - _MAX_ROWS} more"] * (len(key) > _MAX_ROWS)
    if overlay.unscored is not None:
        rows.append(f'<font color="{UNSCORED_COLOUR}">■</font> Edge of what was scored')
    if overlay.clear:
        rows.append(_text(f"Left clear: {', '.join(overlay.clear)}"))
    return "<br>".join([*rows, f'<font color="#666666">Press {FLICK_KEY} to hide the map</font>'])


def rendered(html: str, pixel_ratio: float) -> NDArray[np.uint8]:
    """RGBA, with `pixel_ratio` pixels to each of the window's."""
    label = QLabel(html, textFormat=Qt.TextFormat.RichText, styleSheet=_STYLE)
    label.resize(label.sizeHint())
    image = QImage(label.size() * pixel_ratio, QImage.Format.Format_ARGB32)
    image.setDevicePixelRatio(pixel_ratio)
    image.fill(Qt.GlobalColor.white)
    label.render(image)
    return np.ascontiguousarray(QImg2array(image))
