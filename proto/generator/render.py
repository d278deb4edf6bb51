"""Renders a folder of templates."""

import json
from collections.abc import Mapping
from pathlib import Path

import jinja2


def render_all(folder: Path, values: Mapping[str, object], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    settings = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    settings.filters["literal"] = json.dumps
    for template in folder.glob("*.j2"):
        origin = f"// Generated from proto/api and {template.name}."
        body = settings.from_string(template.read_text()).render(values)
        (out / template.stem).write_text(f"{origin}\n{body}\n")
