"""Drawing synthetic stroma and glands as amounts of haematoxylin and eosin. Lengths are in µm."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Points = NDArray[np.complex128]  # x + iy

_TURN = np.exp(2j * np.pi * np.arange(12) / 12)


class Section:
    """A canvas whose red channel is haematoxylin and whose green one is eosin."""

    def __init__(self, width: float, height: float, mpp: float, rng: np.random.Generator) -> None:
        self.image = Image.new("RGB", (round(width / mpp), round(height / mpp)), (14, 52, 0))
        self._draw, self._mpp, self._rng = ImageDraw.Draw(self.image), mpp, rng

    def _xy(self, points: Points) -> list[float]:
        return list((np.ascontiguousarray(points) / self._mpp).view(np.float64))

    def fill(self, outline: Points, haematoxylin: float, eosin: float) -> None:
        self._draw.polygon(self._xy(outline), (int(haematoxylin), int(eosin), 0))

    def stroke(self, path: Points, width: float, haematoxylin: float, eosin: float) -> None:
        pixels = max(1, round(width / self._mpp))
        self._draw.line(self._xy(path), (int(haematoxylin), int(eosin), 0), pixels)

    def _oval(self, centre: complex, length: float, width: float, heading: complex) -> Points:
        wobble = self._rng.uniform(0.9, 1.1, len(_TURN))
        return np.asarray(
            centre + heading * wobble * (length * _TURN.real + 1j * width * _TURN.imag) / 2
        )

    def nucleus(
        self, centre: complex, length: float, width: float, heading: complex = 1, dark: float = 165
    ) -> None:
        self.fill(
            self._oval(centre, length, width, heading), dark * self._rng.uniform(0.8, 1.2), 45
        )

    def fibre(self, start: complex, heading: complex) -> None:
        """A wavy bundle of collagen or a cleft between two, now and then with a fibroblast."""
        rng = self._rng
        along = np.linspace(0, rng.uniform(25, 70), 9)
        wave = rng.uniform(0.5, 2.2) * np.sin(along / rng.uniform(3, 7) + rng.uniform(0, 6))
        eosin = rng.uniform(4, 30) if rng.random() < 0.25 else rng.uniform(55, 135)
        self.stroke(start + heading * (along + 1j * wave), rng.uniform(1, 3.2), eosin / 6, eosin)
        if rng.random() < 0.13:
            self.nucleus(start, rng.uniform(10, 17), rng.uniform(2.5, 4), heading, 140)

    def vessel(self, centre: complex, heading: complex) -> None:
        rng = self._rng
        wall = self._oval(centre, rng.uniform(30, 55), rng.uniform(18, 26), heading)
        self.fill(wall, 25, 125)
        self.fill(centre + 0.78 * (wall - centre), 1, 4)
        for point in rng.choice(wall, 7):
            self.fill(self._oval(centre + (point - centre) * rng.uniform(0, 0.6), 6, 5, 1), 5, 215)

    def _outline(self, centre: complex, radius: float, roughness: float, count: int) -> Points:
        angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
        bumps = sum(
            self._rng.normal(0, roughness / wave) * np.cos(wave * angles + self._rng.uniform(0, 6))
            for wave in (2, 3, 4, 5)
        )
        return np.asarray(centre + radius * np.clip(1 + bumps, 0.6, 1.3) * np.exp(1j * angles))

    def low_grade_gland(self, centre: complex, radius: float) -> None:
        """One orderly layer of columnar cells, nuclei at the base, around an open lumen."""
        rng = self._rng
        base = self._outline(centre, radius, 0.24, round(radius * 1.15))
        inward = 1j * (np.roll(base, -1) - np.roll(base, 1))
        inward /= abs(inward)
        apex = centre + (base - centre) * (1 - min(0.7, rng.uniform(21, 27) / radius))
        self.stroke(np.append(base, base[0]), 4, 20, 120)
        self.fill(base, 40, 68)
        for foot, top, heading in zip(base, apex, inward, strict=True):
            self.stroke(np.array([foot, top]), 0.6, 52, 95)
            if rng.random() < 0.2:
                self.fill(self._oval(0.3 * foot + 0.7 * top, 12, 7, heading), 12, 14)
        self.fill(apex + rng.normal(0, 0.7, len(apex)), 1, 2)
        if rng.random() < 0.3:
            self.fill(self._outline(centre, abs(apex - centre).min() * 0.6, 0.5, 24), 8, 42)
        for foot, heading in zip(base, inward, strict=True):
            position = foot + heading * rng.uniform(5, 8)
            self.nucleus(position, rng.uniform(7.5, 10), rng.uniform(3.8, 5), heading)

    def high_grade_nest(self, centre: complex, radius: float) -> None:
        """A crowded sheet of large, uneven nuclei with nucleoli, and a few punched-out lumens."""
        rng = self._rng
        edge = self._outline(centre, radius, 0.4, 64)
        self.fill(edge, 56, 78)
        count = round(radius**2 / 42)
        # A sunflower's spiral spaces the cells evenly without any pattern of rows.
        spiral = (np.arange(count) * 0.381966 * len(edge)).astype(int) % len(edge)
        positions = (
            centre + (edge[spiral] - centre) * np.sqrt((np.arange(count) + 0.5) / count) * 0.93
        )
        for position in positions + rng.normal(0, 1.6, count) + 1j * rng.normal(0, 1.6, count):
            size, heading = rng.lognormal(2.12, 0.2), np.exp(1j * rng.uniform(0, np.pi))
            self.nucleus(position, size * 1.2, size * 0.85, heading, 170)
            if rng.random() < 0.65:
                self.nucleus(position, size * 0.9, size * 0.6, heading, 100)
                self.nucleus(position + rng.normal(0, 1), 2.6, 2.4, 1, 205)
        for position in rng.choice(positions[: count // 2 + 1], rng.poisson(radius / 40)):
            self.fill(self._outline(position, rng.uniform(4, 11), 0.2, 16), 3, 8)
