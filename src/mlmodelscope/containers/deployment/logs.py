"""The logs of several replicas as one stream."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic

from mlmodelscope.containers.deployment.cluster import Cluster, Replica
from mlmodelscope.errors import SetupError
from mlmodelscope.printing import printable

_LOOK_SECONDS = 2
_MAX_UNREAD_LINES = 10_000


def replica_logs(cluster: Cluster, part: str, tail: int, follow: bool) -> Iterator[tuple[Replica, str]]:
    """With `follow` it never ends, and takes in replicas as they come."""
    if not follow:
        for replica in cluster.replicas(part):
            yield from _lines(cluster, replica, tail, False)
        return
    lines: queue.Queue[tuple[Replica, str]] = queue.Queue(_MAX_UNREAD_LINES)
    followed: set[str] = set()

    def relay(replica: Replica) -> None:
        for line in _lines(cluster, replica, tail, replica.state != "failed"):
            lines.put(line)

    while True:
        for replica in cluster.replicas(part):
            if replica.state in ("ready", "failed") and replica.id not in followed:
                followed.add(replica.id)
                threading.Thread(target=relay, args=(replica,), daemon=True).start()
        next_look = monotonic() + _LOOK_SECONDS
        with suppress(queue.Empty):
            while (left := next_look - monotonic()) > 0:
                yield lines.get(timeout=left)


def _lines(cluster: Cluster, replica: Replica, tail: int, follow: bool) -> Iterator[tuple[Replica, str]]:
    if replica.node:
        try:
            for line in cluster.log_lines(replica, tail, follow):
                yield replica, printable(line)
        except SetupError as error:
            yield replica, printable(f"({error.cause})")
