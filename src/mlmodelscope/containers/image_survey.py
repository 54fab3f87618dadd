"""Finds out which Pythons an image holds, and what each has installed."""

import json
from dataclasses import dataclass

from mlmodelscope.containers.docker_engine import Engine, Image
from mlmodelscope.containers.records import read_record, write_record
from mlmodelscope.containers.sandbox import Sandbox
from mlmodelscope.containers.usage import images_folder
from mlmodelscope.errors import SetupError
from mlmodelscope.settings import Settings

_DESCRIBE_PYTHON = """
import json, os, pkgutil, sys
try:
    glibc = int(os.confstr("CS_GNU_LIBC_VERSION").split(".")[1])
except Exception:
    glibc = None
modules = sorted({module[1] for module in pkgutil.iter_modules()})
print(json.dumps([sys.executable, "%d.%d" % sys.version_info[:2], glibc, modules]))
"""
_FOR_EACH_PYTHON = """
for name in python3 python $1; do
    if command -v $name >/dev/null; then $name -c "$0" 2>/dev/null; fi
done
"""
ADDED_PYTHON = "/opt/mlmodelscope/python{}"
_OTHER_NAMES = " ".join(
    [*(f"python3.{minor}" for minor in range(19, 5, -1)), f"{ADDED_PYTHON.format('*')}/bin/python3"]
)


@dataclass(frozen=True)
class ImagePython:
    executable: str
    version: str
    glibc_minor: int | None
    modules: list[str]

    @property
    def minor(self) -> int:
        major, minor = map(int, self.version.split("."))
        return minor if major == 3 else 0


def survey_pythons(engine: Engine, image: Image, settings: Settings) -> list[ImagePython]:
    """The image's default Python comes first. An image never changes, so the answer is kept."""
    kept = images_folder(settings) / f"{image.id.removeprefix('sha256:')}.pythons"
    if record := read_record(kept):
        return [ImagePython(*fields) for fields in record["pythons"]]
    try:
        described = [json.loads(line) for line in _ask(engine, image).splitlines()]
        pythons = [ImagePython(*fields) for fields in described]
    except (ValueError, TypeError):
        raise SetupError("the image's Python did not describe itself", code="UNUSABLE_IMAGE") from None
    # No answer may only mean that the container was killed, or that emulation was not yet set up.
    if pythons:
        write_record(kept, {"pythons": described})
    return pythons


def _ask(engine: Engine, image: Image) -> bytes:
    sandbox = Sandbox(engine)
    sandbox.open(image, ["sh", "-c", _FOR_EACH_PYTHON, _DESCRIBE_PYTHON, _OTHER_NAMES], {}, "cpu")
    try:
        return b"".join(piece for from_stdout, piece in sandbox.output() if from_stdout)
    finally:
        sandbox.remove()
