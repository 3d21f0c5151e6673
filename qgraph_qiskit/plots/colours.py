"""Colour scales whose every colour shows on white, and lettering that shows on them."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap, to_rgba_array

_LUMINANCE = (0.3, 0.59, 0.11, 0.0)


def _darker_part(name: str, start: float) -> ListedColormap:
    return ListedColormap(colormaps[name](np.linspace(start, 1, 256)), name)


BLUES, REDS = _darker_part("Blues", 0.25), _darker_part("inferno_r", 0.25)


def ink(colours: Any) -> list[str]:
    """Return white or black for lettering on each colour."""
    return np.where(to_rgba_array(colours) @ _LUMINANCE < 0.5, "w", "k").tolist()
