import argparse
import re
import shlex
import subprocess

import pytest
from support.models import ROOT
from support.needs import program

from mlmodelscope.cli.main import build_parser, parse_arguments


def commands_of(parser):
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not groups:
        return [parser]
    return [command for child in groups[0].choices.values() for command in commands_of(child)]


def shown_commands():
    """Each `modelscope ...` in the help and the examples, up to a pipe or a comment."""
    texts = [command.epilog or "" for command in commands_of(build_parser())]
    texts += [path.read_text() for path in ROOT.glob("examples/**/*.yml")]
    pattern = r"(?<![\w./-])(?:scripts/)?modelscope (.*?)(?:$| [|#>&;]|\)|`)"
    return sorted(
        {line for text in texts for line in re.findall(pattern, text.replace("\\\n", ""), re.MULTILINE)}
    )


@pytest.mark.parametrize("command", commands_of(build_parser()), ids=lambda command: command.prog)
def test_help_has_an_example(command):
    assert command.prog in command.format_help().partition("example")[2]


@pytest.mark.parametrize("line", shown_commands())
def test_every_command_that_is_shown_parses(line):
    assert callable(parse_arguments(shlex.split(line)).run)


@pytest.mark.parametrize(
    "arguments", [[], ["predict"], ["predict", "a", "b", "--top-k=0"], ["resolve", "a", "b"], ["serve"]]
)
def test_wrong_usage_exits_with_2(cli, arguments):
    assert "usage:" in cli(*arguments, expect=2).stderr


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("pre", "predict"),
        ("predict m --run", "--runtime"),
        ("predict --runtime d", "docker"),
        ("validate READ", "README.md"),
    ],
)
def test_bash_completes(cli, typed, completed):
    words = ["modelscope", *typed.split()]
    script = f"""{cli("completion", "bash").stdout}
        COMP_WORDS=({" ".join(words)}) COMP_CWORD={len(words) - 1}
        $(complete -p modelscope | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.run(
        [program("bash")], input=script, cwd=ROOT, capture_output=True, text=True
    ).stdout.split() == [completed]
