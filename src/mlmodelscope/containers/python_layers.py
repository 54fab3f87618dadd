"""The layers that hold Python code. Their packages are collected on this machine, for the image's Python."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlmodelscope.containers.image_survey import ADDED_PYTHON, ImagePython
from mlmodelscope.containers.layer_archive import Content, content_of
from mlmodelscope.containers.layers import Layer
from mlmodelscope.containers.needs import Needs, short_digest
from mlmodelscope.containers.packages import Destination, index_options, install, pin, pin_recipe
from mlmodelscope.containers.product import digest_of, predictor_files, predictor_requirements
from mlmodelscope.containers.pythons import fetch_python
from mlmodelscope.containers.records import read_record, write_record
from mlmodelscope.containers.usage import images_folder
from mlmodelscope.platforms import Platform
from mlmodelscope.settings import Settings

LIBRARIES, FRAMEWORK, PREDICTOR = (
    f"/opt/mlmodelscope/{name}" for name in ("libraries", "framework", "predictor")
)
# PyPI's PyTorch links to CUDA even to run on a CPU, but opens these parts of it only for a GPU.
_GPU_ONLY = [
    *(f"nvidia/cudnn/lib/libcudnn_{part}*" for part in ("adv", "cnn", "engines", "heuristic", "ops")),
    *(f"nvidia/*/lib/*.{suffix}" for suffix in ("a", "bc", "ltoir")),
    "nvidia/*/lib/libnvperf*",
]


@dataclass(frozen=True)
class PythonLayers:
    python: ImagePython
    platform: Platform
    settings: Settings

    def libraries(self) -> Layer:
        requirements = predictor_requirements()

        def collect(scratch: Path) -> Content:
            # The versions installed here, where the image's Python allows, so that both runtimes agree.
            pinned = pin(
                list(requirements), self._destination, self.settings, preferred=requirements.values()
            )
            return self._install(pinned, scratch, LIBRARIES)

        return self._layer("the predictor's libraries", LIBRARIES, requirements, collect)

    def predictor(self) -> Layer:
        files = predictor_files()
        content = {f"{PREDICTOR}/{name}": path for name, path in files.items()}
        return self._layer("the predictor", PREDICTOR, digest_of(files), lambda scratch: content)

    def framework(self, needs: Needs) -> list[Layer]:
        """Requirements that only add packages get a layer of their own, so that the framework's is shared."""
        wanted = set(needs.locked or self._pinned(needs))
        plain = (
            set(self._pinned(replace(needs, requirements=(), locked=None))) if needs.requirements else wanted
        )
        parts = [(needs.title, plain), (needs.full_title, wanted - plain)]
        if not plain <= wanted:
            parts = [(needs.full_title, wanted)]
        return [self._packages(title, sorted(pinned), needs) for title, pinned in parts if pinned]

    def requirements(self, requirements: Sequence[str]) -> list[Layer]:
        """For an image that has its own framework."""

        def collect(scratch: Path) -> Content:
            return self._install(pin(requirements, self._destination, self.settings), scratch, FRAMEWORK)

        return [self._layer("the hooks' requirements", FRAMEWORK, requirements, collect)] * bool(requirements)

    @property
    def _destination(self) -> Destination:
        return Destination.foreign(self.platform, self.python.version, self.python.glibc_minor)

    def _pinned(self, needs: Needs) -> Sequence[str]:
        """Kept, so that a later start needs no index and gets the same image."""
        key = short_digest(needs.key, str(self.platform), self.python.version, self.python.glibc_minor)
        kept = images_folder(self.settings) / f"{key}.packages"
        if record := read_record(kept):
            return list(record["packages"])
        pinned = pin_recipe(needs.recipe, needs.requirements, needs.device, self._destination, self.settings)
        write_record(kept, {"packages": pinned})
        return pinned

    def _packages(self, title: str, pinned: Sequence[str], needs: Needs) -> Layer:
        index = index_options(needs.recipe)
        unused = _GPU_ONLY if needs.device == "cpu" else []

        def collect(scratch: Path) -> Content:
            content = self._install(pinned, scratch, FRAMEWORK, index)
            left_out = {path for pattern in unused for path in scratch.glob(pattern)}
            return {name: path for name, path in content.items() if path not in left_out}

        return self._layer(title, FRAMEWORK, [pinned, index, unused], collect)

    def _install(
        self, pinned: Sequence[str], scratch: Path, seen_at: str, options: Sequence[str] = ()
    ) -> dict[str, Path]:
        # Whatever the user's settings for uv: symbolic links to its cache would lead nowhere in the image.
        options = [
            f"--target={scratch.absolute()}",
            "--link-mode=hardlink",
            "--no-compile-bytecode",
            *options,
        ]
        install(pinned, self._destination, self.settings, options)
        return content_of(scratch, seen_at)

    def _layer(self, title: str, folder: str, key: object, collect: Callable[[Path], Content]) -> Layer:
        return Layer(title, key, collect, _compiling(self.python.executable, folder))


def python_layer(version: str, arch: str, libc: str, settings: Settings) -> Layer:
    folder = ADDED_PYTHON.format(version)

    def collect(scratch: Path) -> Content:
        return content_of(fetch_python(version, arch, libc, scratch, settings), folder)

    return Layer(f"Python {version}", version, collect, _compiling(f"{folder}/bin/python3", folder))


def _compiling(python: str, folder: str) -> list[str]:
    # Packages ship templates and old-syntax files that do not compile, and are none the worse for it.
    options = "maxlevels=99, rx=re.compile('/tests?/'), quiet=2, workers=0"
    return [python, "-I", "-c", f"import compileall, re; compileall.compile_dir({folder!r}, {options})"]
