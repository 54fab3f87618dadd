"""HAProxy's configuration. A manifest's text appears in it only as hexadecimal, escaped or quoted."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from urllib.parse import quote

from mlmodelscope.containers.deployment.description import Deployment, Gateway
from mlmodelscope.containers.deployment.options import MAX_REPLICAS
from mlmodelscope.containers.deployment.workloads import FILES_FOLDER, PORT, SECRETS_FOLDER, STATUS_PORT
from mlmodelscope.containers.needs import short_digest
from mlmodelscope.errors import ManifestError
from mlmodelscope.manifests.entries import normalize_name
from mlmodelscope.versions import LATEST, parse_model_version, parse_range

IDLE_SECONDS = 75
_MAX_IN_FLIGHT = 512
_GRPC_SERVICE = "/inference.GRPCInferenceService"

# A request can be sent again only if it fits in one buffer. The keep-alive probes and `tcp-ut` turn a node
# that has gone silent into a broken connection, which is retried, without limiting how long a model may take.
_PREAMBLE = """\
global
  log stdout format raw local0
  maxconn 4000
  hard-stop-after 10m
  tune.bufsize {buffer_bytes}
  tune.h2.initial-window-size 1048576
  ssl-load-extra-del-ext
  lua-load-per-thread {files}/gateway.lua

resolvers cluster
  parse-resolv-conf
  accepted_payload_size 8192
  timeout resolve 1s
  hold valid 1s

defaults
  mode http
  log global
  option httplog
  option dontlognull
  option dontlog-normal
  option idle-close-on-response
  timeout connect 2s
  timeout check 5s
  timeout queue 60s
  timeout server 60s
  timeout http-request 30s
  timeout http-keep-alive {idle}s
  timeout client {idle}s
  balance leastconn
  http-reuse always
  retries 5
  option redispatch 1
  retry-on conn-failure empty-response junk-response 503
  option srvtcpka
  srvtcpka-idle 2s
  srvtcpka-intvl 1s
  srvtcpka-cnt 4
  default-server check inter 1s rise 1 fall 2 resolvers cluster resolve-prefer ipv4 init-addr none
  http-error status 502 content-type application/json string {lost}
  http-error status 503 content-type application/json string {unavailable}
  http-error status 504 content-type application/json string {late}

frontend callers
  bind :{port}{tls}
  acl grpc req.hdr(content-type) -m beg application/grpc
  acl v2 path_beg /v2
  acl probe path_reg ^/v2/(health/(live|ready)|models/[^/]+(/versions/[^/]+)?/ready)$
  acl probe path {grpc}/ServerLive {grpc}/ServerReady {grpc}/ModelReady
  acl page path / /page.js
  acl trusted var(txn.trusted) -m found
  acl token http_auth_bearer,sha2(256),hex -m str -i "${{TOKEN_SHA256}}"
  http-request set-var(txn.trusted) bool(1) if token
"""


def haproxy_config(gateway: Gateway, deployments: Sequence[Deployment], host_of: Callable[[str], str]) -> str:
    """`host_of` gives the DNS name that lists a deployment's ready replicas. The last line names the rest."""
    ordered = sorted(
        deployments, key=lambda each: (parse_model_version(each.version), each.name), reverse=True
    )
    preamble = _PREAMBLE.format(
        buffer_bytes=gateway.retry_mib << 20,
        files=FILES_FOLDER,
        idle=IDLE_SECONDS,
        port=PORT,
        tls=f" ssl crt {SECRETS_FOLDER}/tls.crt alpn h2,http/1.1" if "tls" in gateway.secrets else "",
        grpc=_GRPC_SERVICE,
        lost=_json({"error": "MODEL_UNAVAILABLE: the replica was lost before it answered"}),
        unavailable=_json({"error": "MODEL_UNAVAILABLE: no replica is ready"}),
        late=_json({"error": "DEADLINE_EXCEEDED: the replica did not answer in time"}),
    )
    sections = [preamble + _indented([*_admission(ordered), *_routing(ordered)])]
    for deployment in ordered:
        sections += [
            _backend(deployment, protocol, host_of(deployment.name)) for protocol in ("http", "grpc")
        ]
    body = "\n".join(sections)
    stamp = f"# routes {short_digest(body)}"
    status = [f"bind :{STATUS_PORT}", f"http-request return content-type text/plain string '{stamp}'"]
    return f"{body}\nfrontend status\n{_indented(status)}\n{stamp}\n"


def _admission(deployments: Sequence[Deployment]) -> Iterator[str]:
    yield from _refusal(
        (401, 16),
        "TOKEN_REQUIRED",
        "the token is missing or wrong. Send the header Authorization: Bearer TOKEN",
        "!trusted !probe !page",
        " hdr www-authenticate Bearer",
    )
    yield "http-request del-header authorization"
    yield 'http-request set-header authorization "Bearer ${LINK_KEY}" if trusted'
    yield "http-request set-query no-maint if { path /metrics }"
    yield "http-request use-service prometheus-exporter if { path /metrics }"
    yield _answer(200, {"live": True}, "{ path /v2/health/live }")
    for each in deployments:
        yield _answer(200, {"ready": True}, f"{{ path /v2/health/ready }} {_has_replicas(each)}")
    yield _answer(503, {"ready": False}, "{ path /v2/health/ready }")
    yield "http-request wait-for-body time 60s if trusted"
    yield "http-request wait-for-body time 5s at-least 2048 if grpc !trusted"


def _routing(deployments: Sequence[Deployment]) -> Iterator[str]:
    """A replica checks the model and version again, so a misrouted request can fail but never be answered."""
    if len(deployments) == 1:
        yield from _sending(deployments[0], "")
        return
    listed = [{"name": each.model, "version": each.version} for each in deployments]
    yield _answer(200, {"models": listed}, "{ path /v1/models /v1/models/ }")
    yield "acl model_path path_reg ^/v[12]/models/[^/]"
    yield f"acl model_call path {_GRPC_SERVICE}/ModelInfer {_GRPC_SERVICE}/ModelMetadata"
    yield "http-request set-var(txn.named) path,field(4,/),url_dec if model_path"
    yield "http-request set-var(txn.named) req.hdr(mlmodelscope-model) if grpc"
    yield "http-request set-var(txn.head) req.body,bytes(0,1024),hex if grpc"
    yield "http-request lua.read_grpc_model if grpc"
    yield """http-request set-var(txn.model) 'var(txn.named),field(1,@),lower,regsub("[ -]",_,g),hex'"""
    yield "http-request set-var(txn.version) var(txn.named),field(2,@),hex"
    yield "acl versioned path,field(5,/) -m str versions"
    yield "http-request set-var(txn.version) path,field(6,/),url_dec,hex if versioned"
    models: dict[str, list[Deployment]] = {}
    for each in deployments:
        models.setdefault(normalize_name(each.model), []).append(each)
    for versions in models.values():
        yield f"acl known var(txn.model) -m str {_model_keys(versions)}"
    yield from _refusal(
        (400, 3),
        "INVALID_ARGUMENT",
        "the gateway cannot read the model of a compressed call. Name it in the header mlmodelscope-model",
        "model_call !{ var(txn.named) -m found }",
    )
    for kind in ("model_path", "model_call"):
        message = "no such model is deployed. GET /v1/models lists those that are"
        yield from _refusal((404, 5), "MODEL_NOT_FOUND", message, f"{kind} !known !probe")
    for versions in models.values():
        is_model = f"{{ var(txn.model) -m str {_model_keys(versions)} }}"
        for each in versions[1:]:
            asked = " ".join(map(_hex, _ways_to_ask_for(each, versions)))
            yield from _sending(each, f"{is_model} {{ var(txn.version) -m str {asked} }}")
        yield from _sending(versions[0], is_model)
    for each in deployments:
        yield from _sending(each, _has_replicas(each))


def _ways_to_ask_for(wanted: Deployment, versions: Sequence[Deployment]) -> list[str]:
    """The usual ranges for which a server that had all `versions`, highest first, would choose this one."""
    if wanted.version.lower() == LATEST:
        return [wanted.version]
    number = parse_model_version(wanted.version)
    stems = (f"{number.major}", f"{number.major}.{number.minor}", str(number))
    texts = {sign + stem for sign in ("", "v", "=", "^", "~") for stem in stems}
    texts |= {f"{stem}.{any_}" for stem in stems[:2] for any_ in "x*"} | {"*", LATEST}
    ways = {wanted.version}
    for text in texts - {each.version for each in versions}:
        with suppress(ManifestError):
            fitting = (each for each in versions if parse_model_version(each.version) in parse_range(text))
            if next(fitting, None) is wanted:
                ways.add(text)
    return sorted(ways)


def _model_keys(versions: Sequence[Deployment]) -> str:
    # HAProxy lowers only ASCII letters.
    written = {each.model.encode().lower().decode().replace(" ", "_").replace("-", "_") for each in versions}
    return " ".join(map(_hex, sorted(written | {normalize_name(versions[0].model)})))


def _sending(deployment: Deployment, condition: str) -> Iterator[str]:
    yield f"use_backend {deployment.name}_grpc if grpc {condition}"
    yield f"use_backend {deployment.name}_http if !grpc {condition}"


def _has_replicas(deployment: Deployment) -> str:
    return f"{{ nbsrv({deployment.name}_http) gt 0 }}"


def _backend(deployment: Deployment, protocol: str, host: str) -> str:
    name = f"{deployment.name}_{protocol}"
    overloaded = {"error": "OVERLOADED: the gateway holds too many requests for this model"}
    # Twice the replicas, since old and new overlap during an update.
    # HAProxy silently drops `tcp-ut` as a default, and for a host name without `ipv4@`.
    servers = f'server-template replica {2 * MAX_REPLICAS} "ipv4@{host}:{PORT}" tcp-ut 6s'
    return f"backend {name}\n" + _indented(
        [
            f"timeout server {deployment.request_seconds}s",
            "option httpchk",
            "http-check connect proto h1",
            f"http-check send meth GET uri /v2/models/{quote(deployment.model, safe='')}/ready",
            _answer(503, overloaded, f"{{ be_conn({name}) gt {_MAX_IN_FLIGHT} }}", " hdr retry-after 1"),
            f"http-request lua.await_replica {name} if {{ nbsrv({name}) eq 0 }}",
            servers + " proto h2" * (protocol == "grpc"),
        ]
    )


def _refusal(
    statuses: tuple[int, int], code: str, message: str, condition: str, headers: str = ""
) -> Iterator[str]:
    """In the three forms that a replica would use. `statuses` are HTTP's and gRPC's."""
    http, grpc = statuses
    trailers = f"hdr grpc-status {grpc} hdr grpc-message '{code}: {message}'"
    yield f"http-request return status 200 {trailers} if grpc {condition}"
    yield _answer(http, {"error": f"{code}: {message}"}, f"v2 {condition}", headers)
    yield _answer(http, {"error": {"code": code, "message": message}}, condition, headers)


def _answer(status: int, body: object, condition: str, headers: str = "") -> str:
    reply = f"status {status} content-type application/json string {_json(body)}{headers}"
    return f"http-request return {reply} if {condition}"


def _json(value: object) -> str:
    """One quoted word. Nothing is special between single quotes, and the JSON is made to hold none."""
    return "'" + json.dumps(value).replace("'", "\\u0027") + "'"


def _hex(text: str) -> str:
    return text.encode().hex().upper()


def _indented(lines: Sequence[str]) -> str:
    return "".join(f"  {line.rstrip()}\n" for line in lines)
