"""Makes a change, watches the engine carry it out, and takes it back if it fails."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from mlmodelscope.containers.deployment.cluster import Cluster, Goal, Record, Replica
from mlmodelscope.containers.deployment.description import Deployment, Gateway, Secrets
from mlmodelscope.containers.deployment.workloads import GATEWAY_PART, part_of
from mlmodelscope.errors import ModelError, ModelscopeError, SetupError
from mlmodelscope.printing import printable_lines
from mlmodelscope.progress import Reporter

_POLL_SECONDS = 0.5
_LOG_LINES_READ, _LOG_LINES_SHOWN = 200, 8


class Rollout:
    def __init__(self, cluster: Cluster, wait_seconds: float, reporter: Reporter) -> None:
        self._cluster = cluster
        self._wait_seconds = wait_seconds
        self._reporter = reporter

    def route(
        self,
        gateway: Gateway,
        deployments: Sequence[Deployment],
        secrets: Secrets | None = None,
        before: Gateway | None = None,
    ) -> None:
        """Has the gateway serve exactly `deployments`. If it fails, it goes back to being `before`."""
        cluster = self._cluster
        try:
            self._carry_out(GATEWAY_PART, lambda: cluster.apply_gateway(gateway, secrets or {}, deployments))
            cluster.settle_gateway(gateway)
        except ModelscopeError:
            if before and before != gateway:
                self._reporter.note("The gateway failed; putting it back as it was.")
                self.route(before, deployments)
            raise

    def change(self, gateway: Gateway, wanted: Record, before: Record | None) -> None:
        cluster, deployment = self._cluster, wanted.deployment
        part = part_of(deployment.name)
        try:
            self._carry_out(part, lambda: cluster.apply(gateway, wanted))
        except ModelscopeError as error:
            if before is None:
                cluster.remove(deployment.name)
                outcome = "It was not deployed."
            elif before != wanted:
                self._reporter.note(f"{deployment.model} {deployment.version} failed; rolling back.")
                try:
                    self._carry_out(part, lambda: cluster.apply(gateway, before))
                    outcome = f"It was rolled back to {before.deployment.version}."
                except ModelscopeError as further:
                    outcome = f"Rolling back failed too: {further.cause}"
            else:
                outcome = "Nothing was changed."
            raise _with_outcome(error, outcome) from None

    def _carry_out(self, part: str, apply: Callable[[], Goal]) -> None:
        told: set[str] = set()
        failed_before = {each.id for each in self._cluster.replicas(part) if each.state == "failed"}
        goal = apply()
        started = last_moving = time.monotonic()
        title, shown = _title(part), 0
        with self._reporter.task(f"Starting {title}", goal.fewest, "replicas") as advance:
            while True:
                replicas = self._cluster.replicas(part)
                new = [each for each in replicas if each.revision == goal.revision]
                ready = sum(each.state == "ready" for each in new)
                if shown < ready <= goal.fewest:
                    advance(ready - shown)
                    shown = ready
                answering = [each for each in replicas if each.state in ("ready", "stopping")]
                is_settled = all(each.state == "ready" and each in new for each in answering)
                if is_settled and goal.fewest <= len(answering) <= goal.most:
                    time.sleep(goal.unseen_seconds)
                    return
                for each in new:
                    if each.state == "failed" and each.id not in failed_before:
                        raise self._failure(title, each)
                reasons = {each.detail for each in new if each.state == "waiting" and each.detail}
                for reason in reasons - told:
                    self._reporter.note(f"A replica of {title} is waiting: {reason}")
                told |= reasons
                now = time.monotonic()
                if not reasons or any(each.state in ("starting", "stopping") for each in replicas):
                    last_moving = now
                if now - started > self._wait_seconds or now - last_moving > goal.patience_seconds:
                    progress = f"{ready} of {goal.fewest} replicas were ready after {now - started:.0f} s"
                    raise SetupError(
                        "; ".join([progress, *sorted(reasons)]),
                        code="NO_ROOM" if reasons else "DEPLOY_TIMEOUT",
                        place=title,
                        hint="Make room, or change the options." if reasons else "Allow longer with --wait.",
                    )
                time.sleep(_POLL_SECONDS)

    def _failure(self, title: str, replica: Replica) -> ModelscopeError:
        """The server's own reason where it logged one, and else the engine's."""
        lines: list[str] = []
        with suppress(SetupError):
            lines += self._cluster.log_lines(replica, _LOG_LINES_READ)
        for line in reversed(lines):
            with suppress(ValueError, TypeError, KeyError):
                event = json.loads(line)
                if event["event"] in ("model_failed", "exiting"):
                    return ModelError(
                        printable_lines(event["message"]), code=printable_lines(event["code"]), place=title
                    )
        was_killed = "137" in replica.detail
        return SetupError(
            printable_lines(
                "\n".join(
                    [f"a replica failed on {replica.node}: {replica.detail}", *lines[-_LOG_LINES_SHOWN:]]
                )
            ),
            code="DEPLOY_FAILED",
            place=title,
            hint="It may have run out of memory; see --memory-mib." if was_killed else "",
        )


def _title(part: str) -> str:
    return "the gateway" if part == GATEWAY_PART else part.removeprefix(part_of(""))


def _with_outcome(error: ModelscopeError, outcome: str) -> ModelscopeError:
    return type(error)(
        error.cause, code=error.code, place=error.place, hint=f"{error.hint} {outcome}".strip()
    )
