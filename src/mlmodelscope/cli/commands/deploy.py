import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mlmodelscope.arguments import positive_int
from mlmodelscope.cli import options
from mlmodelscope.cli.commands.build import add_container_options
from mlmodelscope.cli.output import Terminal, print_json, print_table
from mlmodelscope.containers.deployment.options import WAIT_SECONDS, GatewayOptions, ReplicaOptions, Target

if TYPE_CHECKING:
    from mlmodelscope.api.deploying import Deployments
    from mlmodelscope.containers.deployment.status import ClusterStatus

_WHICH_HELP = "a deployment's name, its model's name, or its manifest"
_NUMBERS = {
    "replicas": {
        "replicas": "how many (default: 1)",
        "max_replicas": "Kubernetes: scale up to this many, by CPU use; 0 turns that off",
        "cpus": "cores reserved for each, and its limit (default: a limit of 2)",
        "memory_mib": "memory reserved for each, and its limit (default: a limit of 4096)",
        **dict.fromkeys(
            ("timeout", "max_queue", "max_body_mib", "hook_workers"), "as for `modelscope serve`"
        ),
    },
    "gateway": {
        "port": "for HTTP and gRPC alike (default: 8080)",
        "retry_mib": "the largest request that is sent again when its replica dies (default: 2)",
        "gateway_replicas": "Kubernetes: how many (default: 2); Swarm has one on each node",
        "dns_seconds": "Kubernetes: how long the cluster's DNS caches an answer (default: 30)",
    },
}


def register(commands: options.Commands) -> None:
    summary = "Run models on Docker Swarm or Kubernetes, behind a gateway."
    group = commands.add_parser("deploy", help=summary, description=summary)
    actions = group.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(name: str, run: Callable[[argparse.Namespace], int], *texts: str) -> argparse.ArgumentParser:
        parser = options.add_command(actions, name, run, *texts)
        cluster = parser.add_argument_group("cluster")
        cluster.add_argument(
            "--engine", choices=("swarm", "kubernetes"), default="swarm", help="default: swarm"
        )
        cluster.add_argument(
            "--gateway", metavar="NAME", default=Target().gateway, help="for a second group of models"
        )
        cluster.add_argument("--context", help="Kubernetes: default: kubectl's")
        cluster.add_argument("--namespace", "-n", help="Kubernetes: default: kubectl's")
        if name in ("up", "scale", "rollback", "down"):
            text = f"give up on a step after this long (default: {WAIT_SECONDS})"
            cluster.add_argument("--wait", type=positive_int, metavar="SECONDS", help=text)
        parser.set_defaults(usage_error=parser.error, wait=WAIT_SECONDS)
        return parser

    up = add(
        "up",
        run_up,
        "Build a model and run it, or update it. Options that are left out keep their values.",
        "deploy up resnet-50 --replicas 3 --image-repo registry.example.com/team/models",
    )
    up.add_argument("model", metavar="MODEL", help=options.MODEL_HELP)
    up.add_argument("--image-repo", metavar="REPO", help="where to push the image; one machine needs none")
    up.add_argument(
        "--replace-token", action="store_true", help="make MLMODELSCOPE_TOKEN the gateway's token"
    )
    up.add_argument("--tls-cert", metavar="FILE", help="serve TLS with this certificate chain")
    up.add_argument("--tls-key", metavar="FILE", help="its key")
    _add_description(up, "that of most nodes")
    up.set_defaults(device=None)

    status = add("status", run_status, "Show the deployments and their replicas.", "deploy status")
    status.add_argument("which", metavar="NAME", nargs="?", help=_WHICH_HELP)

    scale = add("scale", run_scale, "Change the number of replicas.", "deploy scale resnet-50 5")
    scale.add_argument("which", metavar="NAME", help=_WHICH_HELP)
    count = scale.add_mutually_exclusive_group(required=True)
    count.add_argument("count", metavar="N", nargs="?", type=positive_int, help="how many")
    count.add_argument("--replicas", metavar="N", type=positive_int, help="the same")

    logs = add(
        "logs", run_logs, "Print the replicas' logs.", "deploy logs resnet-50 -f", "deploy logs --proxy"
    )
    _add_which_or(logs, "--proxy", "the gateway's own log")
    logs.add_argument("--tail", metavar="N", type=positive_int, default=100, help="default: 100")
    logs.add_argument("--follow", "-f", action="store_true", help="keep printing until Ctrl-C")

    back = add("rollback", run_rollback, "Return to what ran before the last update.", "deploy rollback cats")
    back.add_argument("which", metavar="NAME", help=_WHICH_HELP)

    down = add(
        "down", run_down, "Remove a deployment, and with the last one the gateway.", "deploy down cats"
    )
    _add_which_or(down, "--all", "every deployment of the gateway")

    render = add(
        "render",
        run_render,
        "Print Kubernetes objects. It needs neither Docker nor a cluster.",
        "deploy render resnet-50 --replicas 3 --image registry.example.com/team/resnet-50:1",
    )
    render.add_argument("inputs", metavar="MODEL", nargs="+", help=options.MODEL_HELP)
    render.add_argument(
        "--image",
        metavar="REF",
        action="append",
        required=True,
        help="from `build --push`; one for each model",
    )
    render.add_argument("--tls", action="store_true", help="serve TLS, from a Secret that you make")
    _add_description(render, "this machine's")


def run_up(arguments: argparse.Namespace) -> int:
    names = ("name", "image_repo", "arch", "replace_token", "tls_cert", "tls_key")
    with _connect(arguments) as cluster:
        status = cluster.up(
            arguments.model,
            _read(ReplicaOptions, arguments),
            _read(GatewayOptions, arguments),
            **{name: getattr(arguments, name) for name in names},
            **options.resolving_options(arguments),
        )
    return _show(status, arguments)


def run_status(arguments: argparse.Namespace) -> int:
    with _connect(arguments) as cluster:
        return _show(cluster.status(arguments.which), arguments)


def run_scale(arguments: argparse.Namespace) -> int:
    with _connect(arguments) as cluster:
        return _show(cluster.scale(arguments.which, arguments.count or arguments.replicas), arguments)


def run_rollback(arguments: argparse.Namespace) -> int:
    with _connect(arguments) as cluster:
        return _show(cluster.rollback(arguments.which), arguments)


def run_logs(arguments: argparse.Namespace) -> int:
    import json

    with _connect(arguments) as cluster:
        for replica, line in cluster.logs(arguments.which, tail=arguments.tail, follow=arguments.follow):
            entry = {"replica": replica.id, "node": replica.node, "line": line}
            print(
                json.dumps(entry) if arguments.json else f"{replica.id} {replica.node} | {line}", flush=True
            )
    return 0


def run_down(arguments: argparse.Namespace) -> int:
    with _connect(arguments) as cluster:
        removed = cluster.down(arguments.which)
    if arguments.json:
        print_json({"removed": removed})
    else:
        print(f"Removed {', '.join(removed)}." if removed else "Nothing was deployed.")
    return 0


def run_render(arguments: argparse.Namespace) -> int:
    if len(arguments.inputs) != len(arguments.image):
        arguments.usage_error("give one --image for each model, in the same order")

    from mlmodelscope.api.rendering import render, to_yaml

    objects = render(
        list(zip(arguments.inputs, arguments.image, strict=True)),
        _read(ReplicaOptions, arguments),
        _read(GatewayOptions, arguments),
        target=_read(Target, arguments),
        name=arguments.name,
        arch=arguments.arch,
        tls=arguments.tls,
        settings=options.settings_from(arguments),
        reporter=Terminal(),
        **options.resolving_options(arguments),
    )
    if arguments.json:
        print_json({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        print(to_yaml(objects), end="")
    return 0


def _add_which_or(parser: argparse.ArgumentParser, flag: str, text: str) -> None:
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("which", metavar="NAME", nargs="?", help=_WHICH_HELP)
    choice.add_argument(flag, action="store_true", help=text)


def _add_description(parser: argparse.ArgumentParser, default_arch: str) -> None:
    parser.add_argument("--name", help="default: the model's; under another, two versions run side by side")
    parser.add_argument("--arch", help=f"amd64, arm64 or another; default: {default_arch}")
    for title, texts in _NUMBERS.items():
        group = parser.add_argument_group(title)
        for name, text in texts.items():
            kind = float if name == "cpus" else positive_int if name == "replicas" else int
            group.add_argument(f"--{name.replace('_', '-')}", type=kind, metavar="N", help=text)
    group.add_argument(
        "--service-type",
        choices=("ClusterIP", "NodePort", "LoadBalancer"),
        help="Kubernetes: default: ClusterIP",
    )
    add_container_options(parser)


def _read(kind: Any, arguments: argparse.Namespace) -> Any:
    return kind(*(getattr(arguments, name) for name in kind._fields))


def _connect(arguments: argparse.Namespace) -> "Deployments":
    from mlmodelscope.api.deploying import Deployments

    settings = options.settings_from(arguments)
    return Deployments(_read(Target, arguments), wait=arguments.wait, settings=settings, reporter=Terminal())


def _show(status: "ClusterStatus", arguments: argparse.Namespace) -> int:
    if arguments.json:
        print_json(status.to_json())
        return 0
    for each in status.deployments:
        described = each.deployment
        title = f"{described.name}: {described.model} {described.version} on {described.framework}"
        print_table([[f"{title}, {each.ready} of {described.replicas} ready"], [f"  {described.image}"]])
        print_table(("", one.id, one.node, one.version, one.state, one.detail) for one in each.replicas)
    if status.gateways:
        ready = sum(one.state == "ready" for one in status.gateways)
        print(f"Gateway, {ready} ready: {' '.join(status.urls)}")
    elif not status.deployments:
        Terminal().note("Nothing is deployed.")
    return 0
