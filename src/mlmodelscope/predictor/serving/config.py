"""How a server behaves, and the command-line options that say so, here and in a built image."""

import argparse
from typing import NamedTuple

from mlmodelscope.arguments import positive_int

TOKEN_SETTING = "MLMODELSCOPE_TOKEN"


class ServerConfig(NamedTuple):
    """Each field is the option of `modelscope serve` with the same name."""

    host: str = "127.0.0.1"
    port: int = 8080
    grpc_port: int | None = None
    timeout: float = 60
    max_queue: int = 256
    max_body_mib: int = 64
    hook_workers: int | None = None
    max_models: int = 8
    idle_seconds: float = 600
    drain_seconds: int = 1
    access_log: bool = False

    @property
    def max_body_bytes(self) -> int:
        return self.max_body_mib << 20

    @property
    def queue_seconds(self) -> float:
        """Long enough to outlast a batch that hangs."""
        return 2 * self.timeout


def add_server_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("server")
    for name, kind, text in (
        ("host", str, f"any but a loopback address needs {TOKEN_SETTING}"),
        ("port", _whole, "for HTTP and gRPC alike; 0 takes a free one"),
        ("grpc_port", positive_int, "a further port for gRPC alone"),
        ("timeout", _seconds, "seconds that a batch may run; a request may queue twice as long"),
        ("max_queue", positive_int, "the most inputs that a model holds before it answers 503"),
        ("max_body_mib", positive_int, "the largest request"),
        (
            "hook_workers",
            positive_int,
            "the most workers of a model with hooks; by default 2 to 4, by the cores",
        ),
        ("max_models", positive_int, "with --all: the most models loaded at once"),
        ("idle_seconds", _seconds, "with --all: unload a model that has been idle this long"),
        ("drain_seconds", _whole, "keep answering this long after SIGTERM"),
    ):
        default = ServerConfig._field_defaults[name]
        group.add_argument(
            f"--{name.replace('_', '-')}",
            type=kind,
            default=default,
            metavar="ADDRESS" if kind is str else "N",
            help=text if default is None else f"{text} (default: {default})",
        )
    group.add_argument("--access-log", action="store_true", help="log every request")


def server_config_from(arguments: argparse.Namespace) -> ServerConfig:
    return ServerConfig(*(getattr(arguments, name) for name in ServerConfig._fields))


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return float(text)
