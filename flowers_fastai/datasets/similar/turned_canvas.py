"""Undoes a turn that enlarged the canvas, as `Image.rotate(angle, expand=True)` does.

Such a copy is mostly filled corners and a shrunken photo, which no longer looks like its original at 32 pixels.
"""

import numpy as np
from PIL import Image

_SIDE = 96
_FILL_TOLERANCE = 24
_SLACK = 1.5
"""In pixels, at `_SIDE`."""
# Near 45 degrees the canvas is square whatever the photo's proportions were.
_ANGLES = np.radians([angle for angle in np.arange(-40, 40.1, 0.5) if abs(angle) >= 3])


def without_turned_canvas(photo: Image.Image) -> Image.Image:
    """The upright photo inside four corners of one colour, or `photo` itself if it is not such a copy."""
    corners = np.array([photo.getpixel((x, y)) for x in (0, photo.width - 1) for y in (0, photo.height - 1)])
    if min(photo.size) < _SIDE // 3 or np.ptp(corners, axis=0).max() > _FILL_TOLERANCE:
        return photo
    scale = min(1, _SIDE / max(photo.size))
    small = photo.resize(
        (max(1, round(scale * photo.width)), max(1, round(scale * photo.height))), Image.Resampling.BOX
    )
    is_content = np.abs(np.asarray(small) - np.median(corners, axis=0)).max(axis=2) > _FILL_TOLERANCE
    if not (rectangle := _turned_rectangle(is_content)):
        return photo
    angle, width, height = rectangle
    width, height, cos, sin = (width - _SLACK) / scale, (height - _SLACK) / scale, np.cos(angle), np.sin(angle)
    left = (photo.width - width * cos + height * sin) / 2
    top = (photo.height - width * sin - height * cos) / 2
    size, matrix = (round(width), round(height)), (cos, -sin, left, sin, cos, top)
    return photo.transform(size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)


def _turned_rectangle(is_content: np.ndarray) -> tuple[float, float, float] | None:
    """The angle, width and height of a rectangle that touches all four sides and has the content's outline."""
    rows = np.flatnonzero(is_content.any(axis=1))
    canvas_height, canvas_width = is_content.shape
    if len(rows) < canvas_height / 2:
        return None
    first, last = is_content[rows].argmax(axis=1), canvas_width - 1 - is_content[rows, ::-1].argmax(axis=1)
    x, y = np.append(first, last) - (canvas_width - 1) / 2, np.append(rows, rows) - (canvas_height - 1) / 2

    cos, sin = np.cos(_ANGLES)[:, None], np.sin(_ANGLES)[:, None]
    widths = (canvas_width * cos - canvas_height * np.abs(sin)) / (cos**2 - sin**2)
    heights = (canvas_height * cos - canvas_width * np.abs(sin)) / (cos**2 - sin**2)
    beyond = np.maximum(np.abs(x * cos + y * sin) - widths / 2, np.abs(y * cos - x * sin) - heights / 2)
    # Where the photo has the colour of the fill, its outline lies further in. It never lies further out.
    is_possible = (np.quantile(beyond, 0.97, axis=1) < _SLACK) & (np.minimum(widths, heights)[:, 0] > 8)
    fit = np.clip(1 - np.abs(beyond) / _SLACK, 0, 1).mean(axis=1) * is_possible
    best = fit.argmax()
    return (_ANGLES[best], widths[best, 0], heights[best, 0]) if fit[best] > 0.3 else None
