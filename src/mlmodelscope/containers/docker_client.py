"""Connects to the engine that the `docker` command would use, and reads its replies."""

import io
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import requests
import urllib3
from docker import APIClient
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.errors import APIError, DockerException
from docker.utils import kwargs_from_env

from mlmodelscope.errors import SetupError

_CONNECT_SECONDS, _CALL_SECONDS = 30, 600
_FRAME_HEADER = struct.Struct(">B3xI")
_STDOUT = 1


class _Client(APIClient):
    def merge_environment_settings(self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
        """Left alone, requests would take REQUESTS_CA_BUNDLE in place of the engine's own authority."""
        return super().merge_environment_settings(url, proxies, stream, self.verify, cert)


def connect() -> APIClient:
    place = kwargs_from_env()
    if "base_url" not in place:
        name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
        # For a context that does not exist, the SDK would quietly use this machine's engine.
        if ContextAPI.get_context(name) is None:
            raise DockerException(f"there is no context named {name}")
        place = ContextAPI.kwargs_from_context(name) | place
    # The user's own ssh knows their keys, agent and hosts.
    client = _Client(**place, timeout=_CONNECT_SECONDS, use_ssh_client=True)
    client.timeout = _CALL_SECONDS
    return client


def frames(stream: io.BufferedIOBase | urllib3.HTTPResponse) -> Iterator[tuple[bool, bytes]]:
    """Takes apart the one stream in which the engine sends both stdout, which is marked, and stderr."""
    while len(header := stream.read(_FRAME_HEADER.size)) == _FRAME_HEADER.size:
        kind, size = _FRAME_HEADER.unpack(header)
        yield kind == _STDOUT, stream.read(size)


def follow(events: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Reads a pull or a push to its end. They answer 200 and report failure in the stream."""
    seen: list[dict[str, Any]] = []
    for event in events:
        # `error` is the older field, which engines may drop.
        if failure := event.get("errorDetail", {}).get("message") or event.get("error"):
            raise DockerException(failure)
        seen.append(event)
    return seen


@contextmanager
def reporting(failure: str, code: str = "DOCKER_FAILED", hint: str = "") -> Iterator[None]:
    try:
        yield
    except (DockerException, requests.RequestException, urllib3.exceptions.HTTPError) as error:
        cause = error.explanation if isinstance(error, APIError) else error
        raise SetupError(f"{failure}: {cause}", code=code, hint=hint) from None
