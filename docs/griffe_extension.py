"""A Griffe extension for the two docstring sections that the Google-style parser would render as running text."""

import re
from typing import Any

import griffe

_KEYS_SECTION = re.compile(r"^Keys:\n(?: {4}.*\n?)+", re.MULTILINE)
_KEY_ENTRY = re.compile(r"^ {4}(\w+):", re.MULTILINE)


class SectionFormatter(griffe.Extension):
    """Render a rule's `Keys:` section as a list, and an `Example:` section of `>>>` lines as code."""

    def on_instance(self, *, obj: griffe.Object, **kwargs: Any) -> None:
        """Rewrite the docstring of `obj` before it is parsed.

        Args:
            obj: A module, class, function or attribute.
            **kwargs: Griffe's other arguments, which are unused.
        """
        if obj.docstring is None:
            return
        text = _KEYS_SECTION.sub(_format_keys_section, obj.docstring.value)
        obj.docstring.value = text.replace("Example:\n    >>>", "Examples:\n    >>>")


def _format_keys_section(match: re.Match[str]) -> str:
    """Convert each `name: description` entry of the matched section into a Markdown list item."""
    return _KEY_ENTRY.sub(r"    - `\1`:", match[0])
