"""What pre-commit was asked to do. It hands a hook only file names, in batches."""

import argparse
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from datashield_lint.changes.git import Repository
from datashield_lint.changes.listing import Mode, Since, Staged

CONFIG_FILE = ".pre-commit-config.yaml"
HOOK_ID = "datashield-lint"
SYSTEM_HOOK_ID = "datashield-lint-system"

_RUNNER = re.compile(r"(-m)?(pre[-_]commit|prek)\b")
_RUNNER_COMMANDS = {"run", "try-repo", "hook-impl"}
_LAUNCHER_DEPTH = 3  # On Windows, two launchers stand between pre-commit and us.
_OUR_ENTRY = re.compile(r"datashield[-_]lint\S*\s+hook\b")


@dataclass(frozen=True)
class Runner:
    """The pre-commit or prek process above this one, and its options."""

    identity: str
    all_files: bool
    files: list[str]
    config: str


def find_runner() -> Runner | None:
    """No variable announces --all-files or --files; only the command line does."""
    if not os.environ.get("PRE_COMMIT"):
        return None
    import psutil

    try:
        process = psutil.Process()
        for _ in range(_LAUNCHER_DEPTH):
            process = psutil.Process(process.ppid())
            words = process.cmdline()
            if any(_RUNNER.match(Path(word).name) for word in words[:4]):
                return _runner(f"{process.pid} {process.create_time()}", words)
    except (psutil.Error, argparse.ArgumentError):
        pass  # The callers then check more rows, never fewer.
    return None


def _runner(identity: str, words: Sequence[str]) -> Runner:
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False)
    parser.add_argument("-a", "--all-files", action="store_true")
    parser.add_argument("-v", "--verbose", action="store_true")  # It may be joined to -a.
    parser.add_argument("-c", "--config", default=CONFIG_FILE)
    parser.add_argument("--files", "--directory", "-d", nargs="*", action="extend", default=[])
    start = next((at for at, word in enumerate(words) if word in _RUNNER_COMMANDS), 0)
    options, _ = parser.parse_known_args(words[start:])
    return Runner(identity, options.all_files, options.files, options.config)


def hook_mode(runner: Runner | None) -> Mode | None:
    """None stands for every row of the files."""
    if from_ref := os.environ.get("PRE_COMMIT_FROM_REF"):
        return Since(from_ref, os.environ.get("PRE_COMMIT_TO_REF"))
    if runner:
        return None if runner.all_files or runner.files else Staged()
    return Staged() if "GIT_INDEX_FILE" in os.environ else None  # Git sets it during a commit.


def whole_files(repository: Repository, runner: Runner) -> list[Path]:
    """The files of an --all-files or --files run, before the configuration filters them."""
    if not runner.files:
        return [repository.shown(name) for name in repository.fields("ls-files", "--deduplicate")]
    # Relative names were typed in a folder that pre-commit has left; the shell still names it.
    typed_in = Path(os.environ.get("PWD", "."))
    return [Path(os.path.relpath(typed_in / name)) for name in runner.files]


def configured_filter(runner: Runner, passed: Sequence[Path]) -> Callable[[Path], bool] | None:
    """Whether pre-commit gives our hook a path, if its configuration says so beyond doubt."""
    try:
        config = yaml.safe_load(Path(runner.config).read_bytes())
        hooks = [hook for repo in config["repos"] for hook in repo["hooks"] if _is_ours(hook)]
        hooks = [hook for hook in hooks if all(_admits(hook, path) for path in passed)]
        if not hooks or not all(_admits(config, path) for path in passed):
            return None
    except (OSError, yaml.YAMLError, LookupError, TypeError, re.error):
        return None
    if any(hook.keys() & {"types", "types_or", "exclude_types"} for hook in hooks):
        return None
    return lambda path: all(_admits(each, path) for each in (config, *hooks))


def _is_ours(hook: Mapping[str, Any]) -> bool:
    return hook["id"] in (HOOK_ID, SYSTEM_HOOK_ID) or bool(_OUR_ENTRY.search(hook.get("entry", "")))


def _admits(filters: Mapping[str, Any], path: Path) -> bool:
    name = path.as_posix()
    included = re.search(filters.get("files", ""), name)
    return bool(included) and not re.search(filters.get("exclude", "^$"), name)
