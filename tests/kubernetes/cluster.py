"""A real kube-apiserver and etcd on loopback, with helm and kubectl. Nothing there runs pods."""

import contextlib
import json
import secrets
import socket
import subprocess

from support.tree import TOP, eventually, run

PROGRAMS = TOP / "build/kubernetes/bin"
CHART = TOP / "deploy/helm/rgpu"


def free_ports(count):
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def succeeded(result):
    assert result.returncode == 0, result.stderr
    return result.stdout


def manifest(kind, name, version="v1", labels=None, **fields):
    metadata = {"name": name, "labels": labels or {}}
    return json.dumps({"apiVersion": version, "kind": kind, "metadata": metadata, **fields})


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._env = {"KUBECONFIG": str(folder / "kubeconfig"), "HOME": str(folder)}

    def start(self):
        folder, token = self._folder, secrets.token_hex()
        client, peer, api = free_ports(3)
        client, peer = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
        self._spawn(
            "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--heartbeat-interval=20",
            "--election-timeout=100",
        )
        key = folder / "accounts.key"
        succeeded(run(["openssl", "ecparam", "-name", "prime256v1", "-genkey", "-out", key]))
        (folder / "users.csv").write_text(f"{token},admin,1,system:masters\n")
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={client}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",  # which would refuse to advertise loopback
            f"--secure-port={api}",
            f"--cert-dir={folder}",
            f"--token-auth-file={folder}/users.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--service-account-issuer=https://127.0.0.1",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--disable-admission-plugins=ServiceAccount",  # no controller makes the default one
        )
        server = {"server": f"https://127.0.0.1:{api}", "certificate-authority": "apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "kubeconfig").touch(0o600)
        (folder / "kubeconfig").write_text(json.dumps(config))
        log = folder / "kube-apiserver.log"
        assert eventually(lambda: "Serving securely" in log.read_text(), 90), log.read_text()
        ready = eventually(lambda: self.kubectl("get", "--raw=/readyz").returncode == 0, 60)
        assert ready, log.read_text()

    def _spawn(self, name, *flags):
        with open(self._folder / f"{name}.log", "w") as log:
            process = subprocess.Popen([PROGRAMS / name, *flags], stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)

    def kubectl(self, *words, **options):
        return run([PROGRAMS / "kubectl", *words], self._env, **options)

    def helm(self, *words, **options):
        return run([PROGRAMS / "helm", *words], self._env, **options)

    def apply(self, namespace, text, *flags):
        words = ["apply", "-n", namespace] if namespace else ["apply"]
        return self.kubectl(*words, "--validate=strict", "-f-", "-ojson", *flags, input=text)

    def get(self, namespace, *words):
        return json.loads(succeeded(self.kubectl("get", "-n", namespace, "-ojson", *words)))

    def add_namespace(self, name, security):
        labels = {"pod-security.kubernetes.io/enforce": security}
        succeeded(self.apply(None, manifest("Namespace", name, labels=labels)))

    def admit_pod(self, namespace, workload):
        """Asks for the pod that a controller would, which is when admission looks at it."""
        pod = manifest("Pod", "trial", spec=workload["spec"]["template"]["spec"])
        return self.apply(namespace, pod, "--dry-run=server")

    def install(self, release, namespace, values, *flags):
        """Installs or upgrades the chart, and gives its objects by kind and name."""
        words = ["upgrade", "--install", release, CHART, "-n", namespace, "-f-", "-ojson", *flags]
        installed = json.loads(succeeded(self.helm(*words, input=json.dumps(values))))
        strict = self.apply(None, installed["manifest"], "--dry-run=server")
        objects = json.loads(succeeded(strict))["items"]
        return {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}
