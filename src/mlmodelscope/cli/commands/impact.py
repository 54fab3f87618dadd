import argparse
from collections import Counter
from typing import TYPE_CHECKING, Any

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_json, print_table

if TYPE_CHECKING:
    from mlmodelscope.api.impact import Impact

_MAX_NAMED = 5
_REMARKS = {
    "moves": "",
    "resolves": "did not resolve before",
    "breaks": "would no longer resolve",
    "redefined": "same version, other manifest",
}


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        "impact",
        run,
        "List the models that a new framework version would move; nothing is changed",
        "impact onnxruntime-1.33.yml",
        "impact onnxruntime-1.33.yml --arch arm64",
        "impact onnxruntime-1.33.yml --test",
    )
    parser.add_argument("paths", nargs="+", metavar="FILE", help="a framework's manifest, or a folder")
    parser.add_argument(
        "--test", action="store_true", help="run their golden cases on both versions, and fail on drift"
    )
    options.add_machine_options(parser)
    parser.add_argument("--runtime", choices=("auto", "local", "docker"), default="auto", help="for --test")
    parser.add_argument("--trust-code", action="store_true", help="let the models' code run on this machine")
    options.add_resolving_options(parser, lockable=False)
    parser.set_defaults(refuse=parser.error)


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.impact import impact

    if arguments.test and (arguments.arch or arguments.system):
        arguments.refuse("--test runs models on this machine, so it cannot take --arch or --system")
    terminal = Terminal()
    result = impact(
        arguments.paths,
        arch=arguments.arch,
        device=arguments.device,
        system=arguments.system,
        frameworks=arguments.frameworks,
        framework_container=arguments.framework_container,
        settings=options.settings_from(arguments),
        reporter=terminal,
    )
    described = result.to_json()
    if not arguments.json:
        _print_moves(described["moves"])
        terminal.note(f"{len(result.moves)} of {result.checked} models would change on {result.platform}")
        if held := result.held_back:
            more = ", and more in --json" * (len(held) > _MAX_NAMED)
            terminal.note(
                f"{len(held)} held back by their range: {', '.join(map(str, held[:_MAX_NAMED]))}{more}"
            )
    if arguments.test:
        described["ok"] = _test_moves(result, described["moves"], arguments)
    if arguments.json:
        print_json(described)
    return 0 if described.get("ok", True) else 1


def _test_moves(result: "Impact", moves: list[dict[str, Any]], arguments: argparse.Namespace) -> bool:
    """Adds each move's `test`, and says whether none failed or was skipped."""
    from mlmodelscope.api.impact_tests import run_moved_goldens
    from mlmodelscope.cli.golden_reports import print_cases

    terminal = Terminal()
    tests = run_moved_goldens(
        result,
        runtime=arguments.runtime,
        trust_code=arguments.trust_code,
        framework_container=arguments.framework_container,
        settings=options.settings_from(arguments),
        reporter=terminal,
    )
    for move, test in zip(moves, tests, strict=True):
        move["test"] = test.to_json()
        for version, cases in (move["from"], test.before), (move["to"], test.after):
            if cases and not arguments.json:
                print_cases(f"\n{move['model']} on {version}", cases)
    statuses = Counter(move["test"]["status"] for move in moves)
    for status, count in statuses.items():
        terminal.note(f"{count} {status}" + ", with no golden cases" * (status == "untested"))
    return not (statuses["failed"] or statuses["skipped"])


def _print_moves(moves: list[dict[str, Any]]) -> None:
    rows = []
    for move in moves:
        remark = _REMARKS[move["change"]]
        if "previous_constraint" in move:
            remark = f"replaces the variant for {move['previous_constraint']}"
        rows.append((move["model"], move["constraint"], move["from"] or "-", move["to"] or "-", remark))
    if rows:
        print_table([("MODEL", "RANGE", "FROM", "TO", ""), *rows])
