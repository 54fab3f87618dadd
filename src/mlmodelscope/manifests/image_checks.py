"""Mistakes in the container images that a manifest names."""

import re
from functools import lru_cache

from mlmodelscope.manifests.framework import DeviceImages
from mlmodelscope.manifests.report import Report

WELL_KNOWN_FRAMEWORKS = {
    "caffe",
    "caffe2",
    "cntk",
    "mxnet",
    "onnxruntime",
    "pytorch",
    "tensorflow",
    "tensorrt",
}
_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_HOST = r"(?:(?:[\w-]+(?:\.[\w-]+)+|localhost|\[[0-9a-fA-F:]+\])(?::\d+)?|[\w-]+:\d+)"
IMAGE_NAME = re.compile(
    rf"(?:(?P<host>{_HOST})/)?(?P<repository>{_COMPONENT}(?:/{_COMPONENT})*)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?(?:@(?P<digest>[a-z0-9]+:[0-9a-f]{32,}))?",
    re.ASCII,
)


def check_containers(container: dict[str, DeviceImages], framework: str, report: Report) -> None:
    foreign = []
    for arch, images in container.items():
        for device, image in (("cpu", images.cpu), ("gpu", images.gpu)):
            path = ("container", arch, device)
            if image and not is_image_name(image):
                hint = "write `[host/]repository[:tag]`, with the repository in lower case"
                report.warning("BAD_IMAGE_NAME", path, f"Docker would refuse the name `{image}`", hint)
            named = _words(image) & WELL_KNOWN_FRAMEWORKS
            if named and named.isdisjoint(_words(framework)):
                foreign.append((path, f"`{image}` looks like an image of {min(named)}, not of {framework}"))
        if _words(images.gpu) & {"cpu", "gpu"} == {"cpu"}:
            if "gpu" in _words(images.cpu):
                message = f"the `cpu` and `gpu` images of `{arch}` look swapped"
                report.warning("SWAPPED_IMAGES", ("container", arch, "cpu"), message, "exchange the two")
            else:
                message = f"the `gpu` image of `{arch}` looks like one for CPUs"
                report.warning(
                    "SWAPPED_IMAGES", ("container", arch, "gpu"), message, "name an image for GPUs"
                )
    if foreign:
        report.warning("FOREIGN_IMAGE", *foreign[0], f"name images of {framework}, or remove `container`")


@lru_cache(maxsize=256)
def _words(name: str) -> frozenset[str]:
    return frozenset(re.split(r"[^a-z0-9]+", name.rpartition("/")[2].lower()))


def is_image_name(image: str) -> bool:
    return len(image) < 512 and IMAGE_NAME.fullmatch(image) is not None
