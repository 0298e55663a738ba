"""The package works away from its checkout. Dependencies are borrowed from this environment."""

import json
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import yaml

from datashield_lint.bases.format import packaged_names

ROOT = Path(__file__).parents[2]


@pytest.fixture
def project(new_repo, tmp_path):
    copy = new_repo(tmp_path / "project")
    for name in ("datashield_lint", "rules"):
        shutil.copytree(ROOT / name, copy.root / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy.root)
    copy.commit()
    return copy


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_check_runs_with_the_packaged_rules(project, repo, rows, tmp_path, route):
    def succeed(*command):
        done = repo.run(*command)
        assert done.returncode == 0, done.stdout
        return done.stdout

    offline = ("--no-deps", "--no-build-isolation", "--no-index")
    folder = tmp_path / "venv"
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    source, commit = f"git+{project.root.as_uri()}", project.git("rev-parse", "HEAD")
    if route == "wheel":
        # By way of a source distribution, as for a release.
        succeed(sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, project.root)
        [source] = tmp_path.glob("*.whl")
    succeed(folder / "bin/python", "-m", "pip", "install", "--ignore-installed", *offline, source)
    shutil.rmtree(project.root)

    show = "from datashield_lint.locations import RULES_DIR; print(RULES_DIR)"
    assert Path(succeed(folder / "bin/python", "-c", show).strip()).is_relative_to(packages)
    command = folder / "bin/datashield-lint"
    repo.write("a.jsonl", [*rows.clean, rows.harmful])
    done = repo.run(command, "check", "--policy=strict", "--basis=tiny", "--format=json")
    assert done.returncode == 1, done.stdout
    assert {finding["line"] for finding in json.loads(done.stdout)["findings"]} == {5}
    assert repo.run(command, "check", "--policy=strict", "--basis=tiny", "--html=a.html").stdout
    assert (repo.root / "a.html").is_file()
    listed = succeed(command, "basis", "list").splitlines()
    assert [line.split()[0] for line in listed] == packaged_names()

    succeed(command, "init", "--basis=tiny")
    [entry] = yaml.safe_load((repo.root / ".pre-commit-config.yaml").read_text())["repos"]
    expected = ("local", None) if route == "wheel" else (project.root.as_uri(), commit)
    assert (entry["repo"], entry.get("rev")) == expected
