"""A page of HTML that needs no other file, for a browser or for the dashboard's preview."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ops.base.arrays import Array

TEMPLATE = """\
<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{{ title }}</title><style>
body { font: 14px/1.4 sans-serif; margin: 16px; color: #222; background: white }
h1 { font-size: 20px } h2 { font-size: 16px; margin-top: 24px } img { max-width: 100% }
table { border-collapse: collapse } td img { height: 72px; image-rendering: pixelated }
th, td { text-align: left; vertical-align: top; padding: 3px 14px 3px 0; border-bottom: 1px solid #ddd }
td { white-space: pre-wrap; overflow-wrap: break-word; max-width: 44em }
</style></head><body><h1>{{ title }}</h1>
{% for section in sections %}
{% if section.heading %}<h2>{{ section.heading }}</h2>{% endif %}
{% if section.text %}<p>{{ section.text }}</p>{% endif %}
{% if section.rows %}<table><tr>{% for name in section.columns %}<th>{{ name }}</th>{% endfor %}</tr>
{% for row in section.rows %}<tr>{% for cell in row %}<td>
{%- if cell.uri %}<img src="{{ cell.uri }}" alt="the example">
{%- elif cell is float %}{{ number_text(cell) }}{% else %}{{ cell }}{% endif -%}
</td>{% endfor %}</tr>
{% endfor %}</table>{% endif %}
{% if section.picture %}<img src="{{ section.picture.uri }}" alt="{{ section.heading }}">{% endif %}
{% endfor %}</body></html>
"""


@dataclass(frozen=True)
class Picture:
    content: bytes
    kind: str = "svg+xml"

    @property
    def uri(self) -> str:
        return f"data:image/{self.kind};base64,{base64.b64encode(self.content).decode()}"

    @classmethod
    def of_pixels(cls, image: Array) -> "Picture":
        """Make a PNG of an image that is `[channels, height, width]`, in any units."""
        from PIL import Image

        pixels = np.nan_to_num(np.moveaxis(image, 0, -1) if len(image) == 3 else image[0]).astype(np.float64)
        pixels = 255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)
        Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "png")
        return cls(file.getvalue(), "png")


@dataclass(frozen=True)
class Section:
    heading: str = ""
    text: str = ""
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = field(default_factory=list)  # of text, numbers or pictures
    picture: Picture | None = None


def number_text(value: float) -> str:
    """Write four significant digits, or all of the whole ones: a price is 1,014,250 and not 1.014e+06."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def page(title: str, sections: Sequence[Section]) -> bytes:
    from jinja2 import Template

    return (
        Template(TEMPLATE, autoescape=True)
        .render(title=title, sections=sections, number_text=number_text)
        .encode(errors="replace")
    )
