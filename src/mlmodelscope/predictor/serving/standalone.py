"""The server of a built image. Its workers share its user, so it keeps the token out of their reach."""

import argparse
import ctypes
import os
import sys
from functools import partial
from pathlib import Path

from mlmodelscope.access import Access, check_token, hash_token, is_loopback, listen
from mlmodelscope.errors import ModelscopeError, SetupError
from mlmodelscope.predictor.bundle import Bundle
from mlmodelscope.predictor.engine import Predictor
from mlmodelscope.predictor.runner import Launch
from mlmodelscope.predictor.serving.config import TOKEN_SETTING, add_server_options, server_config_from
from mlmodelscope.predictor.serving.events import log_event
from mlmodelscope.predictor.serving.image_layout import ADDRESS_FILE, BUNDLE_FILE, HASH_SETTING
from mlmodelscope.predictor.serving.server import run_server
from mlmodelscope.predictor.serving.slots import Offer

_PR_SET_DUMPABLE = 4
_CAP_DAC_OVERRIDE_OR_READ_SEARCH = 0b110
_GIVING_THE_HASH = f'-e {HASH_SETTING}="$(printf %s "${TOKEN_SETTING}" | openssl sha256 -r | cut -c-64)"'


def main() -> None:
    # Closes this process's memory and environment to others of the same user.
    ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
    parser = argparse.ArgumentParser(prog="docker run IMAGE", description="Serves the image's model.")
    add_server_options(parser)
    parser.set_defaults(host="0.0.0.0")
    config = server_config_from(parser.parse_args())
    try:
        access = _access(config.host)
        bundle = Bundle.model_validate_json(Path(BUNDLE_FILE).read_bytes())
        launch = Launch(bundle, partial(Predictor.start, bundle), lambda: None)
        listener = listen(config.host, config.port)
        # Holds the port until the container ends, so that no worker can take it over during a drain.
        os.dup(listener.fileno())
        _tell_health_check(*listener.getsockname()[:2])
        run_server([Offer(bundle.manifest.name, bundle.manifest.version, launch)], listener, access, config)
    except ModelscopeError as error:
        log_event("exiting", "error", **error.to_json())
        sys.exit(1)


def _access(host: str) -> Access:
    token, hashed = (os.environ.pop(name, "").strip() for name in (TOKEN_SETTING, HASH_SETTING))
    if token and os.getpid() != 1:
        raise SetupError(
            "the container's first process holds the token where the model's code could read it",
            code="TOKEN_EXPOSED",
            hint=f"Leave out --init, or give only the token's hash: {_GIVING_THE_HASH}",
        )
    if token and not _health_checks_are_hidden():
        raise SetupError(
            "health checks would hold the token where the model's code could read it",
            code="TOKEN_EXPOSED",
            hint=f"Add --cap-drop ALL, or give only the token's hash: {_GIVING_THE_HASH}",
        )
    if token:
        check_token(token, TOKEN_SETTING)
        hashed = hash_token(token)
    if not hashed and not is_loopback(host):
        raise SetupError(
            "this server can be reached from outside its container, so it needs a token",
            code="TOKEN_REQUIRED",
            hint=f"Run `export {TOKEN_SETTING}=$(openssl rand -hex 32)`, "
            f"and add `-e {TOKEN_SETTING}` to `docker run`.",
        )
    return Access(host, None, TOKEN_SETTING, hashed.lower() or None)


def _health_checks_are_hidden() -> bool:
    """They start through a program that is unreadable and changes its group. Either must take effect."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    reads_anything = int(status["CapBnd"], 16) & _CAP_DAC_OVERRIDE_OR_READ_SEARCH
    keeps_group = status.get("NoNewPrivs", "").strip() == "1" or os.statvfs("/").f_flag & os.ST_NOSUID
    return not (reads_anything and keeps_group)


def _tell_health_check(host: str, port: int) -> None:
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    try:
        Path(ADDRESS_FILE).write_text(f"{reachable} {port}")
    except OSError as error:
        raise SetupError(
            f"/tmp cannot be written: {error.strerror}", hint="Add `--tmpfs /tmp:exec` to `docker run`."
        ) from None
