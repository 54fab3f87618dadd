"""Packages that a manifest may ask for: names and versions from the index, and nothing else."""

import re
from collections.abc import Iterable, Sequence

from mlmodelscope.manifests.report import KeyPath, Report

IMPLIED_PACKAGES = {
    "PIL": "pillow",
    "torchvision": "torchvision",
    "scipy": "scipy",
    "cv2": "opencv-python-headless",
}
"""The only imports that are installed without being listed, since published hooks list none."""

# Installers take a name with one of these endings for a file.
_ARCHIVE = re.compile(r"\.(whl|zip|egg|tar|t[bgxl]z2?|tar\.\w+)$", re.IGNORECASE)
_PROVIDERS = {"pillow": r"pillow(-simd)?", "opencv-python-headless": r"opencv(-contrib)?-python(-headless)?"}


def check_requirements(requirements: Sequence[str], path: KeyPath, report: Report) -> list[str]:
    """Reports each one that is not a plain requirement, and gives the others' package names."""
    if not requirements:
        return []
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    names: list[str] = []
    for index, text in enumerate(requirements):
        try:
            parsed = Requirement(text) if text.isprintable() and len(text) < 1000 else None
        except (InvalidRequirement, RecursionError):
            parsed = None
        if parsed is None or parsed.url or _ARCHIVE.search(parsed.name) or _ARCHIVE.search(text):
            hint = "write a name and versions, such as `scipy>=1.10`; options, URLs and paths are not allowed"
            report.error("BAD_REQUIREMENT", (*path, index), f"`{text}` is not a plain requirement", hint)
        else:
            names.append(canonicalize_name(parsed.name))
    return names


def implied_packages(imports: Iterable[str], listed: Sequence[str]) -> list[str]:
    packages = sorted({IMPLIED_PACKAGES[module] for module in imports if module in IMPLIED_PACKAGES})
    return [
        package
        for package in packages
        if not any(re.fullmatch(_PROVIDERS.get(package, package), name) for name in listed)
    ]
