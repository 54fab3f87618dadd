"""A built image's health check. It runs every few seconds, so it imports almost nothing."""

import socket
import sys

from mlmodelscope.predictor.serving.image_layout import ADDRESS_FILE


def main() -> None:
    try:
        with open(ADDRESS_FILE) as address:  # noqa: PTH123
            host, port = address.read().split()
        with socket.create_connection((host, int(port))) as server:
            server.sendall(b"GET /v2/health/ready HTTP/1.0\r\n\r\n")
            status = server.makefile("rb").readline()
    except (OSError, ValueError) as error:
        sys.exit(f"the server does not answer: {error}")
    if b" 200 " not in status:
        sys.exit("the model is not ready")
