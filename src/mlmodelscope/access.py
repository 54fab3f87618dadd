"""Who may call a server: anyone on this machine while it listens on loopback, else the holder of a token."""

import base64
import binascii
import hashlib
import hmac
import ipaddress
import re
import socket
from dataclasses import dataclass, field

from mlmodelscope.errors import SetupError

DEFAULT_HOST = "127.0.0.1"
IDLE_SECONDS = 95
"""Longer than a pooling proxy keeps an idle connection, so that the proxy is the one to close it."""

_HOST_HEADER = re.compile(r"\[(?P<address>[^\]]*)\](?::\d*)?|(?P<name>[^:]*)(?::\d*)?")


@dataclass(frozen=True)
class Access:
    host: str
    """What the server listens on."""
    token: str | None = field(repr=False)
    token_setting: str
    """The environment variable that holds the token, for messages."""
    token_sha256: str | None = field(default=None, repr=False)
    """In place of the token, for a server that should not hold it."""

    def __post_init__(self) -> None:
        if self.token:
            check_token(self.token, self.token_setting)
        elif self.token_sha256:
            if not re.fullmatch(r"[0-9a-f]{64}", self.token_sha256) or self.token_sha256 == hash_token(""):
                raise SetupError(
                    "it must be the SHA-256 of a token that is not empty, as 64 hexadecimal digits",
                    code="BAD_SETTING",
                    place=f"{self.token_setting}_SHA256",
                )
        elif not is_loopback(self.host):
            raise SetupError(
                f"listening on {self.host or 'every address'} lets other machines in, which needs a token",
                code="TOKEN_REQUIRED",
                hint=f"Set {self.token_setting} to a long random string, as from `openssl rand -hex 32`.",
            )

    def is_open_to(self, host_header: str) -> bool:
        """Whether a request needs no token.

        One that is addressed to another name came through a proxy, or from a web page that has pointed its
        own name at this machine.
        """
        match = _HOST_HEADER.fullmatch(host_header)
        return is_loopback(self.host) and bool(match and is_loopback(match["address"] or match["name"] or ""))

    def accepts(self, authorization: str, *, from_browser: bool = False) -> bool:
        """Whether an `Authorization` header holds the token. A browser gives it as a Basic password."""
        scheme, _, credentials = authorization.partition(" ")
        offered = credentials.strip().encode(errors="replace")
        if from_browser and scheme.lower() == "basic":
            try:
                offered = base64.b64decode(offered).partition(b":")[2]
            except binascii.Error:
                return False
        elif scheme.lower() != "bearer":
            return False
        if self.token_sha256 and not self.token:
            return hmac.compare_digest(hashlib.sha256(offered).hexdigest(), self.token_sha256)
        return bool(self.token and hmac.compare_digest(offered, self.token.encode()))


def hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_token(token: str, setting: str) -> None:
    if not re.fullmatch(r"[!-~]+", token):
        raise SetupError("a token must be printable ASCII without spaces", code="BAD_SETTING", place=setting)


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes a free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        raise SetupError(
            f"cannot listen on {host} port {port}: {error}",
            code="CANNOT_LISTEN",
            hint="Choose another with --host or --port.",
        ) from None
    # Connections inherit this. Without it, a reply in two writes waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
