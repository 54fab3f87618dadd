import argparse
import sys
from collections import Counter

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_json


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        "validate",
        run,
        "Report every mistake in manifests, each with its line and its fix",
        "validate model.yml",
        "validate models/ --strict --online",
    )
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a manifest, or a folder of them")
    parser.add_argument("--strict", action="store_true", help="fail on warnings too")
    parser.add_argument("--online", action="store_true", help="check that files, URLs and images exist")


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.authoring import validate

    validations = validate(
        arguments.paths,
        strict=arguments.strict,
        online=arguments.online,
        settings=options.settings_from(arguments),
        reporter=Terminal(),
    )
    failed = sum(not each.ok for each in validations)
    if arguments.json:
        print_json([each.to_json() for each in validations])
    else:
        findings = [finding for each in validations for finding in each.findings]
        print("".join(f"{finding}\n" for finding in findings), end="", flush=True)
        levels = Counter(finding.level for finding in findings)
        counts = ", ".join(_count(levels[level], level) for level in ("error", "warning"))
        print(f"{_count(len(validations), 'manifest')}, {failed} failed: {counts}", file=sys.stderr)
    return int(failed > 0)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
