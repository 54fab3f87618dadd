import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from mlmodelscope.settings import Settings

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

pytest_plugins = [
    f"support.{module.stem}" for module in sorted(Path(__file__).parent.glob("support/*_fixtures.py"))
]

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# A shell starts background jobs with Ctrl-C ignored, which the commands that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty product home for each test, with none of the user's own settings."""
    for name in list(os.environ):
        if name.startswith("MLMODELSCOPE_") and not name.startswith("MLMODELSCOPE_TEST_"):
            monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("MLMODELSCOPE_HOME", str(folder))
    return folder


@pytest.fixture
def settings(home):
    return Settings(home=home)


@pytest.fixture
def cli():
    """Runs the real command and checks its exit code."""

    def run(*arguments, expect=0, **options):
        command = [sys.executable, "-m", "mlmodelscope", *map(str, arguments)]
        finished = subprocess.run(command, capture_output=True, text=True, **options)
        assert finished.returncode == expect, finished.stdout + finished.stderr
        return finished

    return run
