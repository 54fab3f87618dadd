"""What a test does when a real part is missing: skip on a laptop, fail in CI."""

import os
import shutil

import pytest


def missing(what):
    if os.environ.get("MLMODELSCOPE_TEST_REQUIRE_ALL"):
        pytest.fail(f"needs {what}")
    pytest.skip(f"needs {what}")


def program(name):
    return shutil.which(name) or missing(f"`{name}` on PATH")
