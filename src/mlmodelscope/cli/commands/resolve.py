import argparse

from mlmodelscope.cli import options
from mlmodelscope.cli.output import Terminal, print_json, print_table


def register(commands: options.Commands) -> None:
    parser = options.add_command(
        commands,
        "resolve",
        run,
        "Choose a model's framework version and container",
        "resolve resnet-50",
        "resolve model.yml --arch arm64 --explain",
    )
    parser.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    parser.add_argument("--explain", action="store_true", help="show every candidate and why it lost")
    options.add_machine_options(parser)
    options.add_resolving_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from mlmodelscope.api.resolving import resolve

    settings, resolving = options.settings_from(arguments), options.resolving_options(arguments)
    resolution = resolve(
        arguments.model,
        arch=arguments.arch,
        system=arguments.system,
        stored_files=False,
        settings=settings,
        reporter=Terminal(),
        **resolving,
    )
    if resolving["locked"]:
        from mlmodelscope.api.lock_files import verify_local_files

        verify_local_files(resolution, settings, Terminal())
    answer = resolution.to_json()
    if arguments.json:
        if arguments.explain:
            answer["candidates"] = [candidate.to_json() for candidate in resolution.candidates]
            answer["model_candidates"] = [candidate.to_json() for candidate in resolution.model_candidates]
        print_json(answer)
        return 0
    model, framework, container = answer["model"], answer["framework"], answer["container"]
    substitute = f", installed as {framework['substitute']}" if "substitute" in framework else ""
    rows = [
        ("model", f"{model['name']} {model['version']}"),
        (
            "framework",
            f"{framework['name']} {framework['version']} (for {framework['constraint']}){substitute}",
        ),
        ("platform", str(resolution.platform)),
    ]
    if container:
        rows.append(("container", f"{container['image']} (from the {container['source']})"))
    origin = resolution.model.origin
    # A team's files are not on this machine until they are fetched.
    stored = f"{origin.folder}/" if origin.kind == "remote" else None
    for resource in resolution.resources:
        is_stored = stored and resource.url.startswith(stored)
        rows.append((resource.role, f"{resource.name} (in the registry)" if is_stored else resource.url))
    print_table(rows)
    if arguments.explain:
        print(f"\n{resolution.explain()}")
    return 0
