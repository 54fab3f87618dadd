"""Whether what a URL gave is what the manifest asked for."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from mlmodelscope.digests import Tree, hash_file, is_md5, subtree, tree_digest
from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.resources import Resource
from mlmodelscope.resources.content import Content

PathOf = Callable[[str], Path]

LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize (\d+)"
)
_WEB_PAGE = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:(?:<\?xml[^>]*>|<!--[^>]*-->)\s*)*"
    rb"<(?:!doctype\s+html|(?:html|head|body|title|script|meta|form|div|h1|center)[\s>])",
    re.I,
)
_MARKUP_SUFFIXES = (".html", ".htm", ".md", ".jinja")


def files_of(resource: Resource, content: Content) -> Tree:
    if content.members is None:
        return content.files
    return subtree(content.members, member_path(resource, content))


def member_path(resource: Resource, content: Content) -> str:
    """Where the resource is in its archive, which often wraps everything in one folder."""
    members, wrapper = content.stored, content.wrapper
    if not resource.member:
        return next(iter(members)) if len(members) == 1 else wrapper
    for path in (resource.member, f"{wrapper}/{resource.member}"):
        if path in members or path in content.member_folders:
            return path
    if list(members) == [""]:
        return ""
    listed = ", ".join(sorted(members)[:10]) + (", ..." if len(members) > 10 else "")
    raise FetchError(
        f"the archive has no {resource.member!r}; it holds {listed}", code="NOT_FOUND", place=resource.url
    )


def digests_of(files: Tree, content: Content, like: str, path_of: PathOf) -> str:
    """The digest of the kind that `like` is; empty for the MD5 of a folder or of a discarded archive."""
    sha256 = tree_digest(files)
    if not is_md5(like):
        return sha256
    if sha256 not in content.md5s and "" in files and path_of(sha256).exists():
        content.md5s[sha256] = hash_file(path_of(sha256), "md5")
    return content.md5s.get(sha256, "")


def covers_everything(resources: Sequence[Resource], content: Content, path_of: PathOf) -> bool:
    """Whether a checksum is that of the whole download, and not just of one member."""
    return any(
        checksum == digests_of(content.files, content, checksum, path_of)
        for resource in resources
        for checksum in resource.checksums
    )


def verify(resources: Sequence[Resource], content: Content, path_of: PathOf) -> None:
    for resource in resources:
        files = files_of(resource, content)
        for checksum in resource.checksums:
            whole = digests_of(content.files, content, checksum, path_of)
            if checksum != whole and checksum != (own := digests_of(files, content, checksum, path_of)):
                raise _mismatch(resource, checksum, own, whole if content.members else None)


def _mismatch(resource: Resource, expected: str, actual: str, of_archive: str | None) -> FetchError:
    kind = "MD5" if is_md5(expected) else "SHA-256"
    stated_by = "the lock" if expected == resource.sha256 != resource.checksum else "the manifest"
    found = f"has {actual}" if actual else "is a folder, which only a SHA-256 can describe"
    also = f", and the archive has {of_archive}" if of_archive else ""
    return FetchError(
        f"{stated_by} expects the {kind} {expected}, but {resource.name} {found}{also}",
        code="CHECKSUM_MISMATCH",
        place=resource.url,
        hint=f"Nothing was kept. If the file was changed on purpose, update {stated_by}.",
    )


def refuse_stand_ins(files: Tree, resource: Resource, path_of: PathOf, *, from_web: bool) -> None:
    """A login page or a Git LFS pointer arrives without any error, in place of the real file."""
    for name, sha256 in files.items():
        try:
            with path_of(sha256).open("rb") as file:
                start = file.read(1024)
        except FileNotFoundError:
            continue
        if LFS_POINTER.match(start):
            raise FetchError(
                f"{name or resource.name} is a Git LFS pointer, not the file itself",
                code="LFS_POINTER",
                place=resource.url,
                hint="Run `git lfs pull` in its repository, or give a git:: URL.",
            )
        if from_web and not name and _WEB_PAGE.match(start) and not resource.name.endswith(_MARKUP_SUFFIXES):
            expected = "".join(f" (expected {checksum})" for checksum in resource.checksums[:1])
            raise FetchError(
                f"the server sent an HTML page in place of the file{expected}",
                code="WEB_PAGE",
                place=resource.url,
                hint="It may be a login page. Use a direct link, with credentials if it needs them.",
            )
