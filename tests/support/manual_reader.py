"""A reader who types a page's blocks into one shell, from top to bottom.

| Block | The reader |
|---|---|
| `sh` | Types it. A server is left running, as if in another terminal, until the next one starts |
| `python` | Runs it as a program |
| `console` | Types each line after `$ `, and expects the lines below it on stdout. `...` is any text |
| `text` | Expects it, in the same way, from the block before |
| `yaml` that starts with `# NAME.yml` or `# added to NAME.yml` | Writes that file, or adds to it |
"""

import doctest
import os
import re
import shlex
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace

from support.manual_pages import Block
from support.needs import missing, program
from support.source_servers import is_listening

_FILE = re.compile(r"# (?P<added>added to )?(?P<name>\S+\.yml)\n")
_SERVER = re.compile(
    r"^.*\b(?P<kind>modelscope serve|modelscope registry serve|docker run)\b(?:.*\\\n)*.*", re.M
)
_PORTS = {"modelscope serve": 8080, "modelscope registry serve": 8700, "docker run": 8080}
_PRELUDE = """
set -euo pipefail
stop_server() { if [[ ${server-} ]]; then kill "$server"; wait "$server" || true; server=; fi; }
await_server() { until "$@" --silent --fail --output /dev/null; do kill -0 "$server"; sleep 0.1; done; }
trap stop_server EXIT
"""


@dataclass(frozen=True)
class Step:
    block: Block
    commands: str
    shown: str | None = None


def steps_of(blocks):
    steps = []
    for block in blocks:
        if block.language == "sh":
            steps.append(Step(block, block.text))
        elif block.language == "python":
            steps.append(Step(block, f"python - <<'END'\n{block.text}END"))
        elif block.language == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.M):
                must_fail = f"if {command}; then exit 1; fi"
                steps.append(Step(block, must_fail if "error [" in shown else command, shown))
        elif block.language == "text":
            steps[-1] = replace(steps[-1], shown=block.text)
        elif block.language == "yaml" and (file := _FILE.match(block.text)):
            redirection = ">>" if file["added"] else ">"
            steps.append(Step(block, f"cat {redirection} {file['name']} <<'END'\n{block.text}END"))
    return steps


class Reader:
    def __init__(self, folder, environment):
        self.clone, self.programs, self._outputs = folder / "clone", folder / "bin", folder / "outputs"
        for each in (self.clone, self.programs, self._outputs, folder / "home"):
            each.mkdir()
        self.environment = environment | {
            "HOME": str(folder / "home"),
            "PATH": f"{self.programs}:{environment['PATH']}",
        }
        self.places = {}
        """The local servers that stand in for placeholders, by name."""

    def install(self, name, *command):
        (self.programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        (self.programs / name).chmod(0o755)

    def follow(self, steps):
        script = _PRELUDE + "".join(
            f"{{\n{_SERVER.sub(_leave_running, step.commands)}\n}} "
            f">{self._outputs}/{number}.out 2>{self._outputs}/{number}.err\n"
            for number, step in enumerate(steps)
        )
        status = self._run(script)
        begun = [(step, self._outputs / f"{number}.out") for number, step in enumerate(steps)]
        begun = [(step, path.read_text(), path.with_suffix(".err")) for step, path in begun if path.exists()]
        step, printed, errors = begun[-1]
        assert status == 0, f"{step.block} failed:\n{step.commands}\n{printed}{errors.read_text()}"
        assert len(begun) == len(steps)
        for step, printed, _ in begun:
            assert step.shown is None or _matches(step.shown, printed), (
                f"{step.block} shows:\n{step.shown}\nbut it printed:\n{printed}"
            )

    def _run(self, script):
        options = {"cwd": self.clone, "env": self.environment, "stdin": subprocess.DEVNULL}
        with subprocess.Popen([program("bash"), "-c", script], start_new_session=True, **options) as shell:
            try:
                return shell.wait()
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)


def _leave_running(server):
    port = _PORTS[server["kind"]]
    path = "/health" if "registry" in server["kind"] else "/v2/health/ready"
    # A container's port is on its engine's host, which only the reader's own `curl` reaches.
    curl = "curl" if server["kind"] == "docker run" else program("curl")
    if curl != "curl" and is_listening(port):
        missing(f"port {port} to be free")
    command = server[0].partition(" # ")[0]
    return f"stop_server\n{command} &\nserver=$!\nawait_server {curl} localhost:{port}{path}"


def _matches(shown, printed):
    return doctest.OutputChecker().check_output(
        shown, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
