"""MkDocs hooks that add the repository's top-level pages to the site, and check that the reference is complete."""

import ast
import logging
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
SITE_PATH_BY_FILE_NAME = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}

logger = logging.getLogger("mkdocs.hooks")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add README.md and CHANGELOG.md as pages, with their links made relative to docs/.

    Args:
        files: The files in docs/.
        config: The site's configuration.

    Returns:
        `files`, with the two pages appended.
    """
    for file_name, site_path in SITE_PATH_BY_FILE_NAME.items():
        markdown = (REPOSITORY_ROOT / file_name).read_text(encoding="utf-8")
        files.append(File.generated(config, site_path, content=_rewrite_links(markdown)))
    return files


def on_post_build(config: MkDocsConfig) -> None:
    """Log a warning, which fails a strict build, for each public name that the Python reference omits.

    Args:
        config: The site's configuration.
    """
    reference_pages = Path(config.site_dir, "reference").glob("*.html")
    html = "".join(page.read_text(encoding="utf-8") for page in reference_pages)
    for module_name, source_path in (("sweeps", "sweeps/__init__.pyi"), ("mixture.rules", "mixture/rules/__init__.py")):
        for name in _list_imported_names(REPOSITORY_ROOT / source_path):
            if f'id="{module_name}.{name}"' not in html:
                logger.warning("The public name %s.%s is missing from docs/reference/.", module_name, name)


def _rewrite_links(markdown: str) -> str:
    """Convert link targets that are relative to the repository's root into targets relative to docs/."""
    for file_name, site_path in SITE_PATH_BY_FILE_NAME.items():
        markdown = markdown.replace(f"]({file_name}", f"](docs/{site_path}")
    # Any other relative target is outside docs/. The prefix "../" makes MkDocs report it.
    markdown = re.sub(r"\]\((?!docs/|#|\w+:)", "](../", markdown)
    return markdown.replace("](docs/", "](")


def _list_imported_names(source_path: Path) -> list[str]:
    """Return the names that a package's `__init__` file re-exports with `from ... import`."""
    names = []
    for statement in ast.parse(source_path.read_text(encoding="utf-8")).body:
        if isinstance(statement, ast.ImportFrom):
            names.extend(alias.asname or alias.name for alias in statement.names)
    return names
