"""Reports by name."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from datashield_lint.files import write_text
from datashield_lint.policy.results import CheckResult

# Imported on use, so that the hook starts quickly.
_RENDERERS = {
    "text": ("text", "render_text"),
    "json": ("json_report", "render_json"),
    "sarif": ("sarif", "render_sarif"),
    "github": ("github", "render_github"),
    "markdown": ("github", "render_summary"),
    "gitlab": ("gitlab", "render_gitlab"),
    "html": ("html", "render_html"),
}


def render(result: CheckResult, output_format: str) -> str:
    if output_format not in _RENDERERS:
        raise ValueError(f"no format {output_format!r}; choose from {', '.join(_RENDERERS)}")
    module, name = _RENDERERS[output_format]
    renderer: Callable[[CheckResult], str] = getattr(import_module(f"{__package__}.{module}"), name)
    return renderer(result)


def write_report(result: CheckResult, output_format: str, path: Path) -> None:
    write_text(path, render(result, output_format))
