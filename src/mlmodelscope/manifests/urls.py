"""What a manifest's URL or path means: which source serves it, and what of it may be shown."""

import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import parse_qs, unquote

from mlmodelscope.errors import ManifestError

SourceKind = Literal["http", "s3", "git", "hub", "local", "unknown"]

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)(?:://|::)")
_SCP_ADDRESS = re.compile(r"[\w.-]+@[\w.-]+:")
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_HUB_URL = re.compile(r"hf://((?:datasets/|spaces/)?\w[\w.-]*/\w[\w.-]*)(?:@([^/]+))?(?:/(.*))?", re.I)
_REF = re.compile(r"\w[\w./+@-]*")
_USER = re.compile(r"(?<=://)[^/]*@|(?<=://)[^/@:]+:(?!\d*(?:/|$))[^@?]*@")
_KINDS: dict[str, SourceKind] = {
    **dict.fromkeys(("git", "ssh", "git+https", "git+http", "git+ssh", "git+file"), "git"),
    "http": "http",
    "https": "http",
    "s3": "s3",
    "hf": "hub",
    "file": "local",
}
# Any other query value may be a signature or a token.
_PUBLIC_QUERY_KEYS = {"ref", "depth", "region", "version", "versionid", "download", "raw", "dl", "format"}


@dataclass(frozen=True)
class GitUrl:
    repository: str
    path: str
    """Inside the repository; empty for all of it."""
    ref: str

    @property
    def is_local(self) -> bool:
        if scheme := _SCHEME.match(self.repository):
            return scheme[1].lower() == "file"
        return not _SCP_ADDRESS.match(self.repository)


@dataclass(frozen=True)
class HubUrl:
    repository: str
    path: str
    revision: str


def source_kind(url: str) -> SourceKind:
    scheme = _SCHEME.match(url)
    if not scheme:
        return "git" if _SCP_ADDRESS.match(url) else "local"
    kind = _KINDS.get(scheme[1].lower(), "unknown")
    if kind == "http" and re.match(r"[^/]+//[^/]+/[^?]*\.git(//|\?ref=)", url):
        return "git"
    return kind


def is_relative(url: str) -> bool:
    return not (_SCHEME.match(url) or _SCP_ADDRESS.match(url))


def is_on_this_machine(url: str) -> bool:
    kind = source_kind(url)
    return kind == "local" or (kind == "git" and parse_git_url(url).is_local)


def local_path(url: str) -> str:
    """The path that a `file://` URL names. A plain path is returned as it is."""
    path, is_url = re.subn(r"^file://(localhost(?=/))?", "", url, flags=re.I)
    return unquote(path) if is_url else path


def join_url(base: str, path: str) -> str:
    """The base, one slash and the path. The base's query, which may hold a ref or a signature, stays last."""
    if not base or not is_relative(path):
        return path
    if source_kind(base) == "local":
        return f"{base.rstrip('/')}/{path.lstrip('/')}"
    base, _, base_query = base.partition("?")
    path, _, query = path.partition("?")
    is_repository = source_kind(f"{base}?{base_query}") == "git" and not re.search(
        r"[^:/]//|\.git/.", base.rstrip("/")
    )
    joined = base.rstrip("/") + ("//" if is_repository else "/") + path.lstrip("/").removeprefix("./")
    query = "&".join(filter(None, (base_query, query)))
    return f"{joined}?{query}" if query else joined


def last_segment(url: str) -> str:
    kind = source_kind(url)
    if kind == "local":
        path = local_path(url)
    elif kind == "git":
        parts = parse_git_url(url)
        path = parts.path or public_url(parts.repository).removesuffix(".git")
    else:
        path = unquote(re.split(r"[?#]", public_url(url))[0])
    return path.rstrip("/").rpartition("/")[2]


def public_url(url: str) -> str:
    """The URL without passwords, tokens or signatures: fit for messages, listings and locks."""
    if is_relative(url):
        return url
    if source_kind(url) != "hub":
        url = _USER.sub(lambda user: user[0] if user[0] == "git@" else "", url, count=1)
    address, mark, query = url.partition("?")
    return address + mark + "&".join(_public_pair(pair) for pair in query.split("&") if pair)


def _public_pair(pair: str) -> str:
    key, equals, _ = pair.partition("=")
    if key.lower() in _PUBLIC_QUERY_KEYS:
        return pair
    return f"{key}=***" if equals else "***"


def is_commit(ref: str) -> bool:
    return bool(_COMMIT.fullmatch(ref))


def pinned_commit(url: str) -> str:
    """The full commit that a git or Hub URL names, if it names one."""
    kind = source_kind(url)
    ref = parse_git_url(url).ref if kind == "git" else parse_hub_url(url).revision if kind == "hub" else ""
    return ref if is_commit(ref) else ""


def parse_git_url(url: str) -> GitUrl:
    address, _, query = re.sub(r"^git(::|\+)", "", url, flags=re.I).partition("?")
    options = parse_qs(query.replace("+", "%2B"))
    if unknown := sorted(options.keys() - {"ref", "depth"}):
        raise bad_url(url, f"a git URL takes `ref` and `depth`, not `{unknown[0]}`")
    scheme = _SCHEME.match(address)
    if scheme and not re.match(r"(https?|ssh|git|file)://", address):
        raise bad_url(url, "git is used over https, http, ssh, git and file only")
    prefix = scheme[0] if scheme else ""
    repository, path = _split_repository(address.removeprefix(prefix))
    repository, pinned, ref = repository.partition(".git@")
    ref = options.get("ref", [ref or "HEAD"])[-1]
    if not _REF.fullmatch(ref) or ".." in ref:
        raise bad_url(url, f"{ref!r} is not a branch, a tag or a commit")
    if not repository or re.match(r"([^/]*@)?-", unquote(repository)) or not address.isprintable():
        raise bad_url(url, "this is not the address of a repository")
    return GitUrl(prefix + repository + pinned.rstrip("@"), _inner_path(url, path), ref)


def _split_repository(address: str) -> tuple[str, str]:
    if split := re.fullmatch(r"(.+?)//(.*)", address) or re.fullmatch(
        r"(.*?[/:].*?\.git(?:@[^/]+)?)(?:/(.*))?", address
    ):
        return split[1], split[2] or ""
    # As in the original: with nothing to mark the repository's end, the last segment is the file.
    repository, _, path = address.rpartition("/")
    return repository, path


def parse_hub_url(url: str) -> HubUrl:
    parts = _HUB_URL.fullmatch(url)
    if not parts:
        raise bad_url(url, "a Hub URL is written hf://OWNER/REPO[@REVISION]/PATH")
    revision = unquote(parts[2] or "main")
    if not _REF.fullmatch(revision):
        raise bad_url(url, f"{revision!r} is not a branch, a tag or a commit")
    return HubUrl(parts[1], _inner_path(url, parts[3] or ""), revision)


def _inner_path(url: str, path: str) -> str:
    segments = [segment for segment in unquote(path).split("/") if segment not in ("", ".")]
    if ".." in segments or not all(map(str.isprintable, segments)):
        raise bad_url(url, "the path does not stay inside the repository")
    return "/".join(segments)


def bad_url(url: str, cause: str) -> ManifestError:
    return ManifestError(cause, code="BAD_URL", place=public_url(url))
