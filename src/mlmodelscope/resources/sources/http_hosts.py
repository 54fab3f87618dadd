"""The way to each web host: its connections, and the proxy, certificates and login that the user set."""

import netrc
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit
from urllib.request import getproxies

from urllib3 import PoolManager, exceptions
from urllib3.util import create_urllib3_context

from mlmodelscope.errors import FetchError
from mlmodelscope.resources.remote import Transient
from mlmodelscope.resources.run import MAX_CONNECTIONS, Run

_BUNDLE_SETTINGS = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


class Origin(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> Self:
        parts = urlsplit(url)
        # Parsers disagree on where a host with a backslash ends.
        if parts.scheme not in ("http", "https") or not parts.hostname or "\\" in parts.netloc:
            raise ValueError("not an HTTP address")
        return cls(parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80))


class Host(NamedTuple):
    connections: PoolManager
    login: tuple[str, str] | None


def host_of(url: str, run: Run) -> Host:
    origin = Origin.of(url)
    return run.shared(origin, lambda: Host(_connections(url, origin, run), _netrc_login(origin.host)))


def _connections(url: str, origin: Origin, run: Run) -> PoolManager:
    tls: dict[str, Any] = {}
    if origin.scheme == "https":
        tls["ssl_context"] = run.shared(_tls_context, _tls_context)
    if getproxies().keys() & {origin.scheme, "all"}:
        # Imported only now: it is slow to load, and only its reading of proxy settings is needed.
        from requests.adapters import HTTPAdapter
        from requests.utils import get_environ_proxies, select_proxy

        if proxy := select_proxy(url, get_environ_proxies(url)):
            if proxy.startswith("https://"):
                tls["proxy_ssl_context"] = run.shared(_tls_context, _tls_context)
            adapter = run.cleanup.enter_context(closing(HTTPAdapter(pool_maxsize=2 * MAX_CONNECTIONS)))
            try:
                manager: PoolManager = adapter.proxy_manager_for(
                    proxy if "://" in proxy else f"http://{proxy}", **tls
                )
            except ValueError:
                cause = f"the proxy for {origin.host} is not an http:// or https:// address"
                raise FetchError(cause, code="BAD_SETTING", place=f"{origin.scheme.upper()}_PROXY") from None
            return manager
    return run.cleanup.enter_context(PoolManager(1, None, maxsize=2 * MAX_CONNECTIONS, **tls))


def _tls_context() -> ssl.SSLContext:
    """One for all connections, since loading the certificates costs more than a handshake."""
    import certifi

    setting = next(filter(os.environ.get, _BUNDLE_SETTINGS), "")
    bundle, context = Path(os.environ.get(setting) or certifi.where()), create_urllib3_context()
    try:
        context.load_verify_locations(*((None, bundle) if bundle.is_dir() else (bundle,)))
    except OSError as error:
        cause = f"no certificates can be read from {bundle}: {error.strerror}"
        raise FetchError(cause, code="BAD_SETTING", place=setting) from None
    return context


def _netrc_login(host: str) -> tuple[str, str] | None:
    """Never the `default` entry, since a manifest may name any host."""
    with suppress(OSError, netrc.NetrcParseError):
        path = os.path.expanduser(os.environ.get("NETRC", "~/.netrc"))  # noqa: PTH111 - there may be no home
        if host != "default" and (entry := netrc.netrc(path).hosts.get(host)):
            return entry[0] or entry[1], entry[2]
    return None


@contextmanager
def failures(shown: str, run: Run) -> Iterator[None]:
    """The library's own messages are never shown, since they quote URLs with their signatures."""
    try:
        yield
    except (exceptions.SSLError, exceptions.ProxyError, exceptions.ConnectTimeoutError) as error:
        if "CERTIFICATE_VERIFY_FAILED" not in str(error):
            raise Transient(_why_unreachable(error), unreachable=True) from None
        raise FetchError(
            "the server's certificate could not be verified",
            code="BAD_CERTIFICATE",
            place=shown,
            hint="If your company signs its own certificates, set REQUESTS_CA_BUNDLE.",
        ) from None
    except exceptions.ReadTimeoutError:
        raise Transient(f"the server sent nothing for {run.settings.stall_seconds:g} s") from None
    except ValueError:
        cause = "this URL, or one that it redirects to, is not a valid HTTP address"
        raise FetchError(cause, code="BAD_URL", place=shown) from None
    except exceptions.HTTPError:
        raise Transient("the connection was cut") from None


def _why_unreachable(error: Exception) -> str:
    if isinstance(error, exceptions.SSLError):
        return "the TLS connection failed"
    if refusal := re.search(r"Tunnel connection failed: (\d+)", str(error)):
        return f"the proxy answered HTTP {refusal[1]}"
    reason = re.search(r"\[Errno -?\d+\] ([\w ]+)|(timed out)", str(error))
    peer = "proxy" if isinstance(error, exceptions.ProxyError) else "server"
    return f"could not connect to the {peer}" + (f": {reason[1] or reason[2]}" if reason else "")
