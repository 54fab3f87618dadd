"""The secrets that a gateway is given."""

import secrets
import ssl
from pathlib import Path

from mlmodelscope.access import check_token, hash_token
from mlmodelscope.containers.deployment.description import Gateway, Secrets
from mlmodelscope.containers.needs import short_digest
from mlmodelscope.errors import InputError, SetupError
from mlmodelscope.predictor.serving.config import TOKEN_SETTING


def with_credentials(
    gateway: Gateway, token: str | None, replace_token: bool, certificate: Path | None, key: Path | None
) -> tuple[Gateway, Secrets]:
    """The gateway with its secrets' fingerprints, and the secrets that are new. It keeps any not given."""
    given: Secrets = {}
    link_sha256 = gateway.link_sha256
    if "link" not in gateway.secrets:
        given["link"] = {"link": secrets.token_hex()}
        link_sha256 = hash_token(given["link"]["link"])
    if token:
        check_token(token, TOKEN_SETTING)
        given["token"] = {"token": token}
    elif "token" not in gateway.secrets:
        raise SetupError(
            "a gateway can be reached from other machines, so it needs a token",
            code="TOKEN_REQUIRED",
            hint=f"Run `export {TOKEN_SETTING}=$(openssl rand -hex 32)`, and keep it for your callers.",
        )
    if certificate or key:
        given["tls"] = _read_certificate(certificate, key)
    prints = {kind: short_digest(link_sha256, files) for kind, files in given.items()}
    new = {kind: files for kind, files in given.items() if prints[kind] != gateway.secrets.get(kind)}
    if "token" in new and "token" in gateway.secrets and not replace_token:
        raise SetupError(
            f"{TOKEN_SETTING} is not the token that the gateway has",
            code="TOKEN_DIFFERS",
            hint="Unset it to keep the gateway's, or pass --replace-token to lock out all who use that one.",
        )
    fingerprints = dict(sorted((gateway.secrets | prints).items()))
    return gateway.model_copy(update={"secrets": fingerprints, "link_sha256": link_sha256}), new


def _read_certificate(certificate: Path | None, key: Path | None) -> dict[str, str]:
    if not (certificate and key):
        raise InputError("--tls-cert and --tls-key go together")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        return {"tls.crt": certificate.read_text(), "tls.key": key.read_text()}
    except (OSError, ValueError) as error:
        raise InputError(
            f"{certificate} and {key} are not a certificate and its key: {error}",
            code="BAD_CERTIFICATE",
            hint="Both must be PEM, and the key must have no password.",
        ) from None
