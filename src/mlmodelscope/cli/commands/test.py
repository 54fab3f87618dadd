import argparse
import sys

from mlmodelscope.cli.options import MODEL_HELP, Commands, add_command
from mlmodelscope.cli.output import print_error, print_json
from mlmodelscope.cli.running import add_loading_options, loading_options
from mlmodelscope.errors import ModelscopeError


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "test",
        run,
        "Run models' golden cases. It fails unless every case passes.",
        "test resnet-50",
        "test model.yml --record",
    )
    parser.add_argument("models", metavar="MODEL", nargs="+", help=MODEL_HELP)
    parser.add_argument("--record", action="store_true", help="write a baseline for each case that has none")
    parser.add_argument(
        "--overwrite", action="store_true", help="with --record, replace the baselines that no longer match"
    )
    add_loading_options(parser)
    parser.set_defaults(refuse=parser.error)


def run(arguments: argparse.Namespace) -> int:
    from collections import Counter

    from mlmodelscope.api.goldens import run_goldens
    from mlmodelscope.cli.golden_reports import print_cases

    if arguments.overwrite and not arguments.record:
        arguments.refuse("--overwrite needs --record")
    options = loading_options(arguments)
    reports, statuses = [], Counter[str]()
    for model in arguments.models:
        try:
            report = run_goldens(model, record=arguments.record, overwrite=arguments.overwrite, **options)
        except ModelscopeError as error:
            print_error(error)
            reports.append({"model": model, "ok": False, "cases": [], "error": error.to_json()})
            continue
        reports.append(report.to_json())
        statuses.update(case.status for case in report.cases)
        if not arguments.json:
            print_cases(f"{report.model} {report.version}", report.cases)
        for warning in report.warnings:
            options["reporter"].note(f"warning: {report.model}: {warning}")
    if arguments.json:
        print_json(reports)
    print(
        ", ".join(f"{count} {status}" for status, count in statuses.items()) or "No case ran.",
        file=sys.stderr,
    )
    return 0 if all(report["ok"] for report in reports) else 1
