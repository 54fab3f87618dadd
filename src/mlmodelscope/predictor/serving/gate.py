"""Who may call the server."""

from mlmodelscope.access import Access
from mlmodelscope.errors import InputError

_MAX_REMEMBERED_HOSTS = 64


class Gate:
    """With a token, every call but a probe needs it. Without, calls must be addressed to loopback."""

    def __init__(self, access: Access) -> None:
        self.has_token = bool(access.token or access.token_sha256)
        self._access = access
        self._open_hosts: set[bytes] = set()

    def check(self, headers: dict[bytes, bytes]) -> None:
        if self.has_token:
            self.check_token(headers.get(b"authorization", b"").decode("latin-1"))
        elif (host := headers.get(b"host", b"localhost")) not in self._open_hosts:
            self._check_host(host)

    def check_token(self, authorization: str) -> None:
        if not self._access.accepts(authorization):
            raise InputError(
                "the token is wrong" if authorization else "this server needs a token",
                code="TOKEN_REQUIRED",
                hint="Send the header `Authorization: Bearer TOKEN`.",
            )

    def _check_host(self, host: bytes) -> None:
        if not self._access.is_open_to(host.decode("latin-1")):
            raise InputError(
                "without a token, this server answers only at a loopback address",
                code="HOST_NOT_ALLOWED",
                hint=f"Start it with {self._access.token_setting} set.",
            )
        if len(self._open_hosts) < _MAX_REMEMBERED_HOSTS:
            self._open_hosts.add(host)
