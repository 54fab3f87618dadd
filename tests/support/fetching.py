"""Small helpers for tests that fetch files."""

import hashlib
import random
from functools import cache

import pytest
import yaml

from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.documents import Origin
from mlmodelscope.manifests.loading import load_model
from mlmodelscope.manifests.resources import list_resources
from mlmodelscope.progress import SILENT, Reporter
from mlmodelscope.resources.model_folder import fetch_model

MIB = 1024 * 1024


class Notes(Reporter):
    def __init__(self):
        self.text = ""

    def note(self, message):
        self.text += f"{message}\n"


@cache
def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def md5(data):
    return hashlib.md5(data).hexdigest()


def manifest_text(**model):
    """A manifest with these keys under `model`, for a framework that does not exist."""
    tensor = {"type": "raw", "parameters": {"element_type": "float32"}}
    framework = {"name": "Unheard", "version": "1.0.0"}
    manifest = {"name": "net", "version": "1.0", "framework": framework, "inputs": [tensor], "output": tensor}
    return yaml.safe_dump(manifest | {"model": model})


def write_manifest(folder, **model):
    path = folder / "model.yml"
    path.write_text(manifest_text(**model))
    return path


def resources_of(origin=None, **model):
    return list_resources(load_model(manifest_text(**model).encode(), origin or Origin("file", "model.yml")))


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def fetched(settings, url="", checksum="", reporter=SILENT, **model):
    """The first file's bytes; for a folder, the bytes of its files by path."""
    resources = resources_of(**{"graph_path": url, "graph_checksum": checksum} | model)
    with fetch_model(resources, settings, reporter) as folder:
        path = folder.files[0].path
        return files_in(path) if path.is_dir() else path.read_bytes()


def refusal(code, *arguments, **options):
    """The message with which `fetched` fails."""
    with pytest.raises(FetchError) as caught:
        fetched(*arguments, **options)
    assert caught.value.code == code, str(caught.value)
    return str(caught.value)


def kept_files(settings):
    cache_folder = settings.home / "cache"
    return [path for area in ("blobs", "folders", "partial") for path in (cache_folder / area).rglob("*")]
