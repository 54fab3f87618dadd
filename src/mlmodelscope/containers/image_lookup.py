"""Asks a registry whether it has an image. This needs no Docker daemon and pulls nothing."""

import re

import requests
from docker.auth import load_config
from docker.errors import DockerException

from mlmodelscope.errors import FetchError
from mlmodelscope.manifests.image_checks import IMAGE_NAME

_TIMEOUT_SECONDS = 15
_HUB_HOSTS = (None, "docker.io", "index.docker.io")
_LOOPBACK = r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?"
_MANIFEST_TYPES = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


def manifest_url(image: str) -> str:
    """Where the registry describes an image, by Docker's rules for a name's missing parts."""
    name = IMAGE_NAME.fullmatch(image)
    if not name:
        raise FetchError("Docker would refuse this name", code="BAD_IMAGE_NAME", place=image)
    host, repository = name["host"], name["repository"]
    if host in _HUB_HOSTS:
        host, repository = (
            "registry-1.docker.io",
            repository if "/" in repository else f"library/{repository}",
        )
    scheme = "http" if re.fullmatch(_LOOPBACK, host) else "https"
    return f"{scheme}://{host}/v2/{repository}/manifests/{name['digest'] or name['tag'] or 'latest'}"


def check_image(image: str) -> None:
    """Raises FetchError unless the image could be pulled, with the user's `docker login` if it is private."""
    url = manifest_url(image)
    try:
        with requests.Session() as session:
            session.headers["Accept"] = ", ".join(_MANIFEST_TYPES)
            response = session.head(url, timeout=_TIMEOUT_SECONDS, allow_redirects=True)
            if response.status_code == 401 and not response.history:
                _sign_in(session, response.headers.get("WWW-Authenticate", ""), _login(url.split("/")[2]))
                response = session.head(url, timeout=_TIMEOUT_SECONDS, allow_redirects=True)
    except (requests.RequestException, ValueError):
        cause = "its registry cannot be reached"
        raise FetchError(cause, code="IMAGE_UNREACHABLE", place=image, hint="check the host's name") from None
    if response.status_code == 404:
        hint = "check the name and the tag, or push the image"
        raise FetchError("its registry does not have it", code="IMAGE_NOT_FOUND", place=image, hint=hint)
    if response.status_code in (401, 403):
        hint = "check the name, or run `docker login`"
        raise FetchError("it does not exist or is private", code="IMAGE_NOT_FOUND", place=image, hint=hint)
    if not response.ok:
        cause = f"its registry answered HTTP {response.status_code}"
        raise FetchError(cause, code="IMAGE_UNREACHABLE", place=image, hint="try again later")


def _login(host: str) -> tuple[str, str] | None:
    try:
        stored = load_config().resolve_authconfig(None if host == "registry-1.docker.io" else host) or {}
    except DockerException:
        return None
    login = {key.lower(): value for key, value in stored.items()}
    return (login["username"], login["password"]) if login.get("password") else None


def _sign_in(session: requests.Session, challenge: str, login: tuple[str, str] | None) -> None:
    scheme, _, rest = challenge.partition(" ")
    if scheme.lower() == "basic":
        session.auth = login
        return
    parameters = dict(re.findall(r'(\w+)="([^"]*)"', rest))
    realm = parameters.pop("realm", "")
    if re.match(rf"https://|http://{_LOOPBACK}/", realm):
        reply = requests.get(realm, parameters, auth=login, timeout=_TIMEOUT_SECONDS)
        if reply.ok and isinstance(grant := reply.json(), dict):
            session.headers["Authorization"] = f"Bearer {grant.get('token') or grant.get('access_token')}"
