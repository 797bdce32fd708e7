"""A chart as a picture for slides and documents. Pillow draws it, since importing matplotlib takes longer than that."""

import io

from PIL import Image, ImageDraw, ImageFont

from .plot import Chart, Point, Series

# Pillow draws without smoothing, so the picture is drawn at twice its size.
_WIDTH, _HEIGHT, _PIXEL = 1800, 1000, 2.6
_LEFT, _TOP, _RIGHT, _BOTTOM = 150, 110, 1740, 740
_INK, _GRID = "#30363d", "#e2e5e9"


def to_png(chart: Chart, caption: str) -> bytes:
    """The chart on white. The caption names its data, if the font has the letters."""
    picture = Image.new("RGB", (_WIDTH, _HEIGHT), "white")
    draw = ImageDraw.Draw(picture, "RGBA")
    draw.font = ImageFont.load_default(32)

    def place(point: Point) -> Point:
        across, up = chart.x.place(point.x), chart.y.place(point.y)
        return Point(_LEFT + across * (_RIGHT - _LEFT), _BOTTOM - up * (_BOTTOM - _TOP), point.radius)

    draw.text((30, 30), chart.y.title, _INK)
    if caption.isascii():
        draw.text((_RIGHT, 30), caption[:40], _INK, anchor="ra")
    draw.text(((_LEFT + _RIGHT) / 2, _BOTTOM + 70), chart.x.title, _INK, anchor="ma")
    for tick, label in chart.y.ticks.items():
        height = place(Point(0, tick)).y
        draw.line((_LEFT, height, _RIGHT, height), _GRID, 2)
        draw.text((_LEFT - 20, height), label, _INK, anchor="rm")
    for tick, label in chart.x.ticks.items():
        draw.text((place(Point(tick, 0)).x, _BOTTOM + 24), label, _INK, anchor="ma")
    for series in chart.series:
        _draw_series(draw, series, [place(point) for point in series.points])
    _draw_legend(draw, [series for series in chart.series if series.label])
    picture.reduce(2).save(content := io.BytesIO(), "PNG", compress_level=2)
    return content.getvalue()


def _draw_series(draw: ImageDraw.ImageDraw, series: Series, points: list[Point]) -> None:
    if series.joined and len(points) > 1:
        draw.line([(x, y) for x, y, _ in points], series.colour, 5)
    for x, y, radius in points:
        draw.circle((x, y), radius * _PIXEL, None if series.hollow else series.colour, series.colour, 4)


def _draw_legend(draw: ImageDraw.ImageDraw, entries: list[Series]) -> None:
    x, y = 30.0, _BOTTOM + 160
    for series in entries:
        width = 100 + draw.textlength(series.label)
        if x + width > _WIDTH:
            x, y = 30, y + 50
        key = [Point(x, y, 0), Point(x + 40, y, 0)] if series.joined else [Point(x + 20, y, 5)]
        _draw_series(draw, series, key)
        draw.text((x + 54, y), series.label, _INK, anchor="lm")
        x += width
