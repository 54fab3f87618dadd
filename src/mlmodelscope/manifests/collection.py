"""Mistakes that show only once a manifest's files are located, or beside other manifests."""

from collections.abc import Hashable

from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests.documents import FrameworkDocument, ModelDocument
from mlmodelscope.manifests.entries import Entry
from mlmodelscope.manifests.report import KeyPath, Report
from mlmodelscope.manifests.resources import Resource, list_resources


def located_resources(document: ModelDocument, report: Report) -> list[tuple[KeyPath, Resource]]:
    """Each of a model's files with the key that names it. Nothing where the report says why not."""
    if any(map(report.has_refused_within, ("model", "goldens", "baselines_path"))):
        return []
    try:
        resources = list_resources(document)
    except ManifestError as error:
        report.error(error.code, ("model",), error.cause, error.hint)
        return []
    return [(resource.key, resource) for resource in resources]


class Collection:
    """Remembers enough of each manifest to report a later one that contradicts it."""

    def __init__(self) -> None:
        self._identities: dict[Hashable, str] = {}
        self._checksums: dict[tuple[str, int], tuple[str, str]] = {}

    def check_identity(self, document: ModelDocument | FrameworkDocument, report: Report) -> None:
        if any(map(report.has_refused_within, ("name", "version", "framework"))):
            return
        entry = Entry.of(document)
        first = self._identities.setdefault(entry.identity, report.location)
        if first != report.location:
            hint = "a registry holds only one of the two; change a name or a version"
            report.warning("DUPLICATE_IDENTITY", ("name",), f"{first} is also {entry}", hint)

    def check_checksum(self, path: KeyPath, resource: Resource, report: Report) -> None:
        # An archive's checksum may be its own or a member's, so two can differ and both be right.
        if not resource.checksum or resource.member is not None:
            return
        key = (resource.private_url or resource.url, len(resource.checksum))
        checksum, first = self._checksums.setdefault(key, (resource.checksum, report.location))
        if checksum != resource.checksum:
            at = (*path[:-1], str(path[-1]).replace("path", "checksum"))
            message = f"{first} gives the same URL another checksum, {checksum}"
            report.warning("CONFLICTING_CHECKSUM", at, message, "at most one is right; hash the file again")
