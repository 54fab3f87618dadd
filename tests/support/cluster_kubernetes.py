"""A real Kubernetes on one test host: the control plane, containerd, a kubelet, kube-proxy and CoreDNS."""

import json
import secrets
import shlex
import shutil
from pathlib import Path

from support.cluster import REGISTRY, run
from support.servers import wait_until

PROGRAMS = (
    *("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"),
    *("kubectl", "coredns", "containerd", "openssl", "/usr/lib/cni/bridge"),
)
DNS_SECONDS = 2
_PODS = "10.214.0.0/24"
_PAUSE = f"{REGISTRY}/pause:1"
# A kubelet sets these for the whole machine unless it finds them set, so it is shown files that say so.
_KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}
_CONTAINERD = """
version = 2
root = "{folder}/containerd"
[plugins."io.containerd.internal.v1.opt"]
path = "{folder}/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni" }}
registry.mirrors."{registry}".endpoint = ["http://{registry}"]
"""


class Kubernetes:
    def __init__(self, hosts, builder, small_image):
        """`builder` makes the pods' sandbox image out of `small_image`."""
        self.host = host = hosts.add_host("kubernetes")
        builder.docker(
            "build", f"--tag={_PAUSE}", "-", input=f'FROM {small_image}\nCMD ["sleep", "infinity"]'
        )
        builder.docker("push", _PAUSE)
        for private in ("/var/lib", "/var/log"):
            host.run("mount", "-t", "tmpfs", "tmpfs", private)
        self._start_control_plane()
        self._start_node(hosts.cgroup)
        wait_until(lambda: " Ready" in self.kubectl("get", "nodes", check=False), 120)
        wait_until(lambda: self.kubectl("get", "serviceaccount", "default", check=False), 120)

    def kubectl(self, *arguments, **options):
        return run(self.programs / "kubectl", *arguments, **options).stdout.strip()

    def _start_control_plane(self):
        host, token = self.host, secrets.token_hex()
        key, certificate = host.folder / "key.pem", host.folder / "certificate.pem"
        make_certificate(key, certificate, host.address)
        server = {"server": f"https://{host.address}:6443", "certificate-authority": str(certificate)}
        self._login = host.write(
            "kubeconfig",
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "test", "cluster": server}],
                "users": [{"name": "test", "user": {"token": token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "current-context": "test",
            },
        )
        self.programs = host.folder / "bin"
        """Holds a `kubectl` that is logged in, and runs on the test network."""
        self.programs.mkdir()
        client = [shutil.which("kubectl"), f"--kubeconfig={self._login}", f"--cache-dir={host.folder}/cache"]
        command = shlex.join(["nsenter", f"--target={host.pid}", "--net", *client])
        host.write("bin/kubectl", f'#!/bin/sh\nexec {command} "$@"\n').chmod(0o755)
        host.start("etcd", "--data-dir=/var/lib/etcd", "--unsafe-no-fsync")
        host.start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={host.address}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.215.0.0/24",
            "--authorization-mode=RBAC",
            "--kubelet-preferred-address-types=InternalIP",
            "--token-auth-file=" + str(host.write("tokens.csv", f"{token},admin,1,system:masters\n")),
        )
        wait_until(lambda: self.kubectl("get", "--raw=/readyz", check=False) == "ok", 180)
        for program in ("kube-controller-manager", "kube-scheduler"):
            host.start(program, f"--kubeconfig={self._login}", "--leader-elect=false", "--secure-port=0")

    def _start_node(self, cgroup):
        host = self.host
        for name, value in _KERNEL_SETTINGS.items():
            host.run("mount", "--bind", host.write(Path(name).name, f"{value}\n"), f"/proc/sys/{name}")
        for controller in Path("/sys/fs/cgroup").glob("*/cgroup.procs"):
            (controller.parent / cgroup.lstrip("/")).mkdir(exist_ok=True)
        host.run("mount", "--make-rshared", "/")
        (host.folder / "cni").mkdir()
        bridge = {"type": "bridge", "isDefaultGateway": True, "ipam": {"type": "host-local", "subnet": _PODS}}
        host.write("cni/pods.conflist", {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]})
        settings = _CONTAINERD.format(folder=host.folder, pause=_PAUSE, registry=REGISTRY)
        host.start("containerd", f"--config={host.write('containerd.toml', settings)}")
        wait_until(
            lambda: not host.run("test", "-S", "/run/containerd/containerd.sock", check=False).returncode
        )
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupRoot": cgroup,
            "clusterDNS": [host.address],
            "clusterDomain": "cluster.test",
            "evictionHard": {"nodefs.available": "100Mi"},
            "imageGCHighThresholdPercent": 100,
            "failSwapOn": False,
            "failCgroupV1": False,
        }
        login = f"--kubeconfig={self._login}"
        config = host.write("kubelet.json", json.dumps(kubelet))
        host.start("kubelet", login, f"--config={config}", f"--node-ip={host.address}")
        host.start("kube-proxy", login, f"--cluster-cidr={_PODS}", "--conntrack-max-per-core=0")
        zone = (
            f".:53 {{\nkubernetes cluster.test {{\nkubeconfig {self._login} test\nttl {DNS_SECONDS}\n}}\n}}\n"
        )
        host.start("coredns", "-conf", host.write("Corefile", zone))


def make_certificate(key, certificate, address):
    subject = ["-subj", "/CN=test", "-addext", f"subjectAltName=IP:{address}"]
    run(
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-keyout",
        key,
        "-out",
        certificate,
        *subject,
    )
