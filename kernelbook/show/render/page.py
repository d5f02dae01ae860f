"""A scene as HTML that steps and lights up with no kernel, server or network."""

import base64
import hashlib
import json
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

from kernelbook.core.names import printable

MODULE = Path(__file__).with_name("browser.js").read_text(encoding="utf-8")
STYLE = Path(__file__).with_name("browser.css").read_text(encoding="utf-8")
# Pictures saved by different versions can share a page, each drawn by its own module.
_TAG = f"kernelbook-scene-{hashlib.sha256(MODULE.encode()).hexdigest()[:8]}"


def to_json(page: Mapping[str, Any]) -> str:
    return json.dumps(page, separators=(",", ":"), allow_nan=False)


def fragment(
    page: Mapping[str, Any], png: bytes, *, controls: Mapping[str, str], picture_id: str = ""
) -> str:
    """The picture for a notebook's output. It hides while the widget `picture_id` is live."""
    chips = "".join(
        f"<button disabled>{escape(label)}: {escape(printable(value, 40))}</button>"
        for label, value in controls.items()
    )
    frozen = f'<div class="kb-frozen">{chips}These controls need Python running.</div>'
    live, still = f'[data-kb-live="{picture_id}"]', f'[data-kb-still="{picture_id}"]'
    hide = f"body:has({live}) :is({still}, .jp-OutputArea-child:has({still})) {{display: none}}"
    scene = to_json(page).replace("<", "\\u003c")
    return (
        f'<div class="kb-still tex2jax_ignore mathjax_ignore" data-kb-still="{picture_id}">'
        f"<style>{STYLE}{hide if picture_id else ''}</style>{frozen if picture_id or chips else ''}"
        f'<{_TAG} style="display: block">'
        f'<img width="900" alt="{escape(printable(page["title"]))}" '
        f'src="data:image/png;base64,{base64.b64encode(png).decode()}">'
        f'<script type="application/json">{scene}</script></{_TAG}>'
        f'<script type="module">{MODULE}\ndefineStill("{_TAG}");</script></div>'
    )


def document(title: str, body: str, *, theme: str | None) -> str:
    """A whole page. With no theme it follows the reader's."""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta name="color-scheme" content="{theme or "light dark"}">'
        f"<title>{escape(printable(title))}</title></head>"
        f'<body style="max-width: 900px; margin: 1em auto">{body}</body></html>'
    )
