import argparse
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_json, print_table

if TYPE_CHECKING:
    from mlmodelscope.containers.upkeep import Build
    from mlmodelscope.resources.upkeep import CachedModel

    _Item = CachedModel | Build


def register(commands: options.Commands) -> None:
    summary = "List, verify and prune the cached models, environments and images"
    group = commands.add_parser("cache", help=summary, description=summary)
    actions = group.add_subparsers(title="commands", metavar="COMMAND", required=True)
    options.add_command(
        actions, "list", run_list, "List the cached models, environments and images", "cache list"
    )
    options.add_command(
        actions, "verify", run_verify, "Hash every cached file, and remove the damaged ones", "cache verify"
    )
    prune = options.add_command(
        actions,
        "prune",
        run_prune,
        "Remove unfinished downloads, and unused models, environments and images; never those in use",
        "cache prune --older-than 7",
        "cache prune --all",
    )
    age = prune.add_mutually_exclusive_group()
    age.add_argument(
        "--older-than", metavar="DAYS", type=_days, default=30, help="since the last use (default: 30)"
    )
    age.add_argument(
        "--all", dest="older_than", action="store_const", const=0, help="everything that is not in use"
    )
    prune.add_argument("--dry-run", action="store_true", help="only say what would be removed")


def run_list(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.caching import list_builds, list_cache

    settings = options.settings_from(arguments)
    models, builds = (
        list_cache(settings=settings, reporter=Terminal()),
        list_builds(settings=settings, reporter=Terminal()),
    )
    if arguments.json:
        print_json({"models": _as_json(models), "builds": _as_json(builds)})
        return 0
    rows = [("SIZE", "LAST USED", "KIND", "NAME", "FROM")]
    for model in models:
        rows.append(
            (_size(model.size), _last_use(model), "model", model.path.name[:12], "".join(model.urls[:1]))
        )
        rows += [("", "", "", "", url) for url in model.urls[1:3]]
        rows += [("", "", "", "", f"and {len(model.urls) - 3} more")] * (len(model.urls) > 3)
    rows += [(_size(build.size), _last_use(build), build.kind, build.name, build.title) for build in builds]
    if models or builds:
        print_table(rows)
    else:
        Terminal().note("The cache is empty.")
    return 0


def run_verify(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.caching import verify_cache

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

    from mlmodelscope.api.caching import prune_builds, prune_cache

    age, dry_run, settings = (
        timedelta(days=arguments.older_than),
        arguments.dry_run,
        options.settings_from(arguments),
    )
    models = prune_cache(age, dry_run=dry_run, settings=settings, reporter=Terminal())
    builds = prune_builds(age, dry_run=dry_run, settings=settings, reporter=Terminal())
    freed = models.freed + builds.freed
    if arguments.json:
        print_json(
            {
                "removed": _as_json(models.removed),
                "kept": _as_json(models.kept),
                "removed_builds": _as_json(builds.removed),
                "kept_builds": _as_json(builds.kept),
                "freed": freed,
                "dry_run": dry_run,
            }
        )
        return 0
    removed_verb, freed_verb = ("would remove", "Would free") if dry_run else ("removed", "Freed")
    rows = [(removed_verb, _size(model.size), "model", "".join(model.urls[:1])) for model in models.removed]
    print_table(
        rows + [(removed_verb, _size(build.size), build.kind, build.title) for build in builds.removed]
    )
    kept: list[_Item] = [*models.kept, *builds.kept]
    in_use = sum(item.in_use for item in kept)
    print(f"{freed_verb} {_size(freed)}. Kept: {len(kept)}, of which in use: {in_use}.")
    if len(kept) > in_use and arguments.older_than:
        Terminal().note("Add --all to remove the recently used ones too.")
    return 0


def _as_json(items: Iterable["_Item"]) -> list[dict[str, object]]:
    return [item.to_json() for item in items]


def _last_use(item: "_Item") -> str:
    return "in use" if item.in_use else f"{item.last_used.astimezone():%Y-%m-%d %H:%M}"


def _days(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]+)?d?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of days")
    return float(text.removesuffix("d"))


def _size(count: int) -> str:
    from tqdm import tqdm

    return tqdm.format_sizeof(count, "B") if count >= 1000 else f"{count}B"
