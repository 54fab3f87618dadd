import argparse
import re

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_json, print_table


def register(commands: options.Commands) -> None:
    summary = "List, verify and prune the cache of model files"
    group = commands.add_parser("cache", help=summary, description=summary)
    actions = group.add_subparsers(title="commands", metavar="COMMAND", required=True)
    options.add_command(actions, "list", run_list, "List the cached models", "cache list")
    options.add_command(
        actions, "verify", run_verify, "Hash every cached file, and remove the damaged ones", "cache verify"
    )
    prune = options.add_command(
        actions,
        "prune",
        run_prune,
        "Remove unfinished downloads and unused models; running models are never touched",
        "cache prune --older-than 7",
        "cache prune --all",
    )
    age = prune.add_mutually_exclusive_group()
    age.add_argument(
        "--older-than", metavar="DAYS", type=_days, default=30, help="since the last use (default: 30)"
    )
    age.add_argument(
        "--all", dest="older_than", action="store_const", const=0, help="every model that is not running"
    )
    prune.add_argument("--dry-run", action="store_true", help="only say what would be removed")


def run_list(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.fetching import list_cache

    models = list_cache(settings=options.settings_from(arguments), reporter=Terminal())
    if arguments.json:
        print_json({"models": [model.to_json() for model in models]})
    elif not models:
        Terminal().note("The cache is empty.")
    else:
        rows = [("SIZE", "LAST USED", "FOLDER", "FROM")]
        for model in models:
            used = "in use" if model.in_use else f"{model.last_used.astimezone():%Y-%m-%d %H:%M}"
            rows.append((_size(model.size), used, model.path.name[:12], "".join(model.urls[:1])))
            rows += [("", "", "", url) for url in model.urls[1:3]]
            rows += [("", "", "", f"and {len(model.urls) - 3} more")] * (len(model.urls) > 3)
        print_table(rows)
    return 0


def run_verify(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.fetching import verify_cache

    result = verify_cache(settings=options.settings_from(arguments), reporter=Terminal())
    if arguments.json:
        print_json(
            {"ok": not result.damaged, "checked": result.checked, "damaged": [*map(str, result.damaged)]}
        )
    else:
        print_table(("damaged", path) for path in result.damaged)
        print(f"Files checked: {result.checked}. Damaged: {len(result.damaged)}.")
    if result.damaged:
        Terminal().note("Damaged files are fetched again when they are next needed.")
    return 1 if result.damaged else 0


def run_prune(arguments: argparse.Namespace) -> int:
    from datetime import timedelta

    from mlmodelscope.api.fetching import prune_cache

    result = prune_cache(
        timedelta(days=arguments.older_than),
        dry_run=arguments.dry_run,
        settings=options.settings_from(arguments),
        reporter=Terminal(),
    )
    if arguments.json:
        removed, kept = ([model.to_json() for model in models] for models in (result.removed, result.kept))
        print_json({"removed": removed, "kept": kept, "freed": result.freed, "dry_run": arguments.dry_run})
        return 0
    removed_verb, freed_verb = ("would remove", "Would free") if arguments.dry_run else ("removed", "Freed")
    print_table((removed_verb, _size(model.size), "".join(model.urls[:1])) for model in result.removed)
    running = sum(model.in_use for model in result.kept)
    print(f"{freed_verb} {_size(result.freed)}. Models kept: {len(result.kept)}, of which in use: {running}.")
    if len(result.kept) > running:
        Terminal().note("Add --all to remove the recently used ones too.")
    return 0


def _days(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]+)?d?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of days")
    return float(text.removesuffix("d"))


def _size(count: int) -> str:
    from tqdm import tqdm

    return tqdm.format_sizeof(count, "B") if count >= 1000 else f"{count}B"
