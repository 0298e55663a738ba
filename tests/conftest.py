from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from datashield_lint.cli.main import main

ROOT = Path(__file__).parent.parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """One score cache for the run, away from the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DATASHIELD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def public_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public datasets are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def cli():
    """Run the command line in this process. The result has exit_code, stdout and stderr."""
    return lambda *arguments: CliRunner().invoke(main, [str(each) for each in arguments])
