"""Mistakes in how a model names its files."""

from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests import urls
from mlmodelscope.manifests.checks import check_parses
from mlmodelscope.manifests.files import ModelFiles
from mlmodelscope.manifests.model import Manifest
from mlmodelscope.manifests.report import Report
from mlmodelscope.manifests.resources import NamedFile, checksum_key_for, named_files, parse_checksum


def check_files(manifest: Manifest, report: Report) -> None:
    files = manifest.model
    is_whole_archive = files.is_archive and files.base_url
    if not (files.graph_path or is_whole_archive or manifest.load or manifest.hooks):
        if files.weights_path:
            hint = "a model that is one file goes in `graph_path`"
            report.warning("NO_GRAPH", ("model", "graph_path"), "the model has weights but no graph", hint)
        else:
            message = "the model names no file, so it cannot be fetched or run"
            report.warning("NO_MODEL_FILE", ("model", "graph_path"), message, "set `graph_path`")
    for file in named_files(manifest):
        _check_file(file, files, report)


def _check_file(file: NamedFile, files: ModelFiles, report: Report) -> None:
    role, path, location, checksum, _, is_joined = file
    checksum_key = checksum_key_for(str(path[-1]))
    checksum_path = (*path[:-1], checksum_key)
    if checksum:
        check_parses(parse_checksum, checksum, checksum_path, report)
    if not location:
        return
    url = urls.join_url(files.base_url, location) if is_joined else location
    try:
        is_pinned = urls.pinned_commit(url) or checksum
    except ManifestError as error:
        report.refuse(error.code, path, error.cause, error.hint or "mend the URL")
        return
    kind = urls.source_kind(url)
    if kind == "unknown":
        hint = "use http(s)://, s3://, git::, hf:// or a path"
        report.warning("UNKNOWN_SCHEME", path, "only a mirror can serve this kind of URL", hint)
    is_covered = is_joined and files.is_archive and files.graph_checksum
    # The small files beside a manifest change with it.
    is_beside = kind == "local" and role in ("features", "extra")
    if not (is_pinned or is_covered or is_beside or report.is_refused(checksum_path)):
        message = f"the {role} file has no checksum, so a changed file would go unnoticed"
        at = checksum_path if checksum_path in report.written else path
        report.warning("NO_CHECKSUM", at, message, f"give its SHA-256 as `{checksum_key}`")
