"""Where the packaged rules and the user's cache live."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).parent

# A wheel carries a copy of rules/; a checkout uses the original.
RULES_DIR = _PACKAGE / "_rules" if (_PACKAGE / "_rules").is_dir() else _PACKAGE.parent / "rules"


def cache_dir() -> Path:
    if chosen := os.environ.get("DATASHIELD_CACHE_DIR"):
        return Path(chosen).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("datashield-lint")
