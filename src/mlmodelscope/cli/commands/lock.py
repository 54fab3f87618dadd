import argparse

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_json, print_table


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        "lock",
        run,
        "Pin models' manifests, files, framework versions, packages and images in one file",
        "lock resnet-50",
        "lock model.yml --platform linux/amd64 --platform darwin/arm64",
    )
    parser.add_argument("models", nargs="+", metavar="MODEL", help=options.MODEL_HELP)
    parser.add_argument(
        "--lockfile", "-o", default=options.LOCK_FILE, metavar="PATH", help=f"default: {options.LOCK_FILE}"
    )
    parser.add_argument(
        "--platform",
        action="append",
        default=[],
        metavar="SYSTEM/ARCH[/DEVICE]",
        help="may be repeated; default: those that the model is locked for, or else this machine's",
    )
    parser.add_argument("--arch", action="append", help="short for --platform linux/ARCH; may be repeated")
    parser.add_argument("--device", action="append", choices=("cpu", "gpu"), help="for each --arch")
    options.add_framework_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.locking import lock
    from mlmodelscope.platforms import target_platform

    platforms = arguments.platform
    if arguments.arch or arguments.device:
        arches, devices = arguments.arch or [None], arguments.device or ["cpu"]
        platforms = [*platforms, *(str(target_platform(None, a, d)) for a in arches for d in devices)]
    terminal = Terminal()
    pins = lock(
        arguments.models,
        arguments.lockfile,
        platforms=platforms,
        frameworks=arguments.frameworks,
        framework_container=arguments.framework_container,
        settings=options.settings_from(arguments),
        reporter=terminal,
    )
    if arguments.json:
        models = [pin.model_dump(mode="json", exclude_defaults=True) for pin in pins]
        print_json({"path": arguments.lockfile, "models": models})
        return 0
    print_table(
        (pin.entry.reference, platform, f"{pin.framework} {pinned.framework.version}")
        for pin in pins
        for platform, pinned in pin.platforms.items()
    )
    terminal.note(f"Wrote {arguments.lockfile}.")
    return 0
