"""Render Jinja templates to HTML files, with every value escaped."""

from pathlib import Path
from typing import Any

import jinja2

import bsscli
from bsscli.io.atomic_writes import replace_atomically

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("bsscli.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_html(path: Path, template_name: str, **values: Any) -> None:
    html = _environment.get_template(template_name).render(values, version=bsscli.__version__)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")
