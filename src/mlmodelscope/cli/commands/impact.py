import argparse

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_json, print_table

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
    )
    parser.add_argument("paths", nargs="+", metavar="FRAMEWORK", help="a framework manifest, or a folder")
    options.add_machine_options(parser)
    options.add_resolving_options(parser, lockable=False)


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.impact import impact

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
    if arguments.json:
        print_json(result.to_json())
        return 0
    rows = []
    for move in result.to_json()["moves"]:
        remark = _REMARKS[move["change"]]
        if "previous_constraint" in move:
            remark = f"replaces the variant for {move['previous_constraint']}"
        rows.append((move["model"], move["constraint"], move["from"] or "-", move["to"] or "-", remark))
    if rows:
        print_table([("MODEL", "RANGE", "FROM", "TO", ""), *rows])
    terminal.note(f"{len(rows)} of {result.checked} models would change on {result.platform}")
    return 0
