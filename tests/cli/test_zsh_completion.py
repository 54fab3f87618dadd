import subprocess
import sys
from pathlib import Path

import pytest
from support.needs import program

# A second zsh, on a terminal of its own, completes the line and then echoes it.
TYPE_INTO_ZSH = r"""
zmodload zsh/zpty
zpty shell zsh -f
zpty -w shell 'autoload -U compinit; compinit -u -D; eval "$('$1' completion zsh)"; echo rea""dy'
zpty -r shell output '*ready*'
zpty -w shell $2$'\t\C-aecho \C-e en""ded'
zpty -r shell output '*ended*'
print -r -- $output
"""


@pytest.mark.parametrize(
    ("command", "typed", "completed"),
    [
        ("modelscope", "predict first.yml --runtime d", "docker"),
        ("modelscope", "validate first.yml sec", "second.yml"),
        ("modelscope", "impact sec", "second.yml"),
        ("mlmodelscope", "vali", "validate"),
    ],
)
def test_zsh_completes(tmp_path, command, typed, completed):
    (tmp_path / "second.yml").touch()
    arguments = ["-", Path(sys.executable).with_name(command), f"{command} {typed}"]
    finished = subprocess.run(
        [program("zsh"), "-fc", TYPE_INTO_ZSH, *arguments], cwd=tmp_path, capture_output=True, timeout=60
    )
    assert f" {completed} ended".encode() in finished.stdout
