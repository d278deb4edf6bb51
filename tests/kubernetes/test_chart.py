"""The Helm chart, as a real API server takes it."""

import json

import pytest
from cluster import CHART, succeeded
from support.tree import TOP, eventually, run

pytestmark = pytest.mark.plain_only


def pod_of(daemons):
    spec = daemons["spec"]["template"]["spec"]
    return spec, spec["containers"][0]


def selects(selector, labelled):
    return selector and selector.items() <= labelled["metadata"]["labels"].items()


def test_defaults(cluster, needed, tree):
    objects = cluster.install("plain", "rgpu", needed)
    assert set(objects) == {
        "DaemonSet/plain-rgpu",
        "Service/plain-rgpu",
        "Secret/plain-rgpu-identity",
        "ConfigMap/plain-rgpu-revoked",
        "NetworkPolicy/plain-rgpu",
    }
    daemons, service = objects["DaemonSet/plain-rgpu"], objects["Service/plain-rgpu"]["spec"]
    spec, server = pod_of(daemons)
    succeeded(cluster.admit_pod("rgpu", daemons))
    assert "violates PodSecurity" in cluster.admit_pod("vision", daemons).stderr

    release = run([tree.rgpud, "--version"]).stdout.split()[1]
    assert server["image"] == f"{needed['image']['repository']}:{release}"
    assert spec["nodeSelector"]["nvidia.com/gpu.present"] == "true"
    assert spec["runtimeClassName"] == "nvidia" and spec["hostPID"] and "hostNetwork" not in spec
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"} in server["env"]
    assert daemons["spec"]["updateStrategy"]["type"] == "OnDelete"
    assert "--trusted-fabric" not in server["args"]
    assert service["clusterIP"] == "None" and service["publishNotReadyAddresses"]
    assert selects(service["selector"], daemons["spec"]["template"])
    assert {port["name"]: port["port"] for port in service["ports"]} == {
        port["name"]: port["containerPort"] for port in server["ports"]
    }

    policy = objects["NetworkPolicy/plain-rgpu"]["spec"]
    assert selects(policy["podSelector"]["matchLabels"], daemons["spec"]["template"])
    senders = {rule["ports"][0]["port"]: rule.get("from") for rule in policy["ingress"]}
    [readers] = senders["metrics"][0]["namespaceSelector"]["matchExpressions"]
    assert senders["rgpu"] is None and readers["values"] == ["monitoring", "rgpu"]


def test_other_values(cluster, pool):
    own = ["secret", "generic", "ours", f"--from-file={pool}/identity"]
    succeeded(cluster.kubectl("create", "-n", "rgpu", *own))
    passed_on = {
        "imagePullSecrets": [{"name": "registry"}],
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": "system-node-critical",
        "hostNetwork": True,
    }
    values = passed_on | {
        "image": {"repository": "rgpud", "tag": "7"},
        "identity": {"existingSecret": "ours"},
        "revokedTokens": ["1234567890123456", "1234567890123456", "00000000000000e1"],
        "nodeSelector": {"accelerator": "a100"},
        "runtimeClassName": "",
        "resources": {"limits": {"nvidia.com/gpu": 8, "rdma/hca": 1}},
        "listenAddress": "::",
        "port": 7001,
        "metricsNamespaces": ["*"],
        "trustedFabric": True,
        "links": ["rdma", "tcp"],
        "hostPath": "/mnt/fast disk",
        "extraArgs": ["--cache-size", "1024"],
        "extraEnv": [{"name": "RGPU_GPUDIRECT", "value": "0"}],
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 2}},
    }
    objects = cluster.install("rgpu-fast", "rgpu", values)
    daemons = objects["DaemonSet/rgpu-fast"]
    spec, server = pod_of(daemons)
    succeeded(cluster.admit_pod("rgpu", daemons))

    assert not [name for name in objects if name.startswith(("Secret/", "NetworkPolicy/"))]
    assert set(objects["ConfigMap/rgpu-fast-revoked"]["data"]) == set(values["revokedTokens"])
    assert {key: spec[key] for key in passed_on} == passed_on
    assert spec["nodeSelector"] == {"accelerator": "a100", "kubernetes.io/arch": "amd64"}
    assert "runtimeClassName" not in spec
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    assert volumes["identity"]["secret"]["secretName"] == "ours"
    assert volumes["host"]["hostPath"]["path"] == "/mnt/fast disk"
    assert server["image"] == "rgpud:7"
    assert "--listen=[::]:7001" in server["args"] and server["args"][-2:] == values["extraArgs"]
    assert {"--trusted-fabric", "--links=rdma,tcp"} <= set(server["args"])
    names = [variable["name"] for variable in server["env"]]
    assert "RGPU_GPUDIRECT" in names and "NVIDIA_VISIBLE_DEVICES" not in names
    assert daemons["spec"]["updateStrategy"]["rollingUpdate"]["maxUnavailable"] == 2


@pytest.mark.parametrize(
    ("sound", "broken", "complaint"),
    [
        ("hostPID:", "hostPid:", 'unknown field "spec.template.spec.hostPid"'),
        ("- name: tmp\n          emptyDir", "- name: x\n          emptyDir", 'Not found: "tmp"'),
    ],
    ids=["misspelt", "no volume"],
)
def test_the_api_server_refuses_a_broken_chart(cluster, needed, sound, broken, complaint):
    text = succeeded(cluster.helm("template", "broken", CHART, "-f-", input=json.dumps(needed)))
    refusal = cluster.apply(None, text.replace(sound, broken), "--dry-run=server")
    assert refusal.returncode != 0 and complaint in refusal.stderr


def test_the_service_monitor_comes_with_its_kind(cluster, needed, request):
    def rendered(enabled, *flags):
        values = json.dumps(needed | {"serviceMonitor": {"enabled": enabled}})
        text = succeeded(cluster.helm("template", CHART, "-f-", *flags, input=values))
        return "kind: ServiceMonitor" in text

    assert rendered(True) and not rendered("auto")
    assert not rendered(False, "--api-versions=monitoring.coreos.com/v1/ServiceMonitor")

    kind = TOP / "tests/kubernetes/service_monitor_kind.yaml"
    succeeded(cluster.apply(None, kind.read_text()))
    request.addfinalizer(lambda: succeeded(cluster.kubectl("delete", "-f", kind)))
    assert eventually(lambda: cluster.kubectl("get", "servicemonitors").returncode == 0, 30)
    values = needed | {"serviceMonitor": {"labels": {"release": "prometheus"}}}
    objects = cluster.install("watched", "rgpu", values)
    monitor, service = objects["ServiceMonitor/watched-rgpu"], objects["Service/watched-rgpu"]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"
    assert selects(monitor["spec"]["selector"]["matchLabels"], service)
    [endpoint] = monitor["spec"]["endpoints"]
    assert endpoint["port"] in [port["name"] for port in service["spec"]["ports"]]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"image": {}}, "Build deploy/images/server.Dockerfile"),
        ({"image": {"repository": "rgpud:7"}}, "Give that in image.tag"),
        ({"identity": {}}, "Run `rgpud token create"),
        ({"identity": {"value": "hush", "existingSecret": "ours"}}, "Keep one"),
        ({"identity": {"value": "hush"}}, "--set-file identity.value="),
        ({"tokens": {"vision": "rgpu pool identity 1\nhush"}}, "tokens.vision is not a token"),
        ({"metricsPort": 56001}, "port and metricsPort are the same"),
        ({"extraArgs": ["--listen=0.0.0.0:1"]}, "extraArgs has --listen, which the chart sets"),
        ({"revokedTokens": ["rgpu1_hush"]}, "revokedTokens"),
        ({"hostPath": "rgpu"}, "hostPath"),
        ({"hostnetwork": True}, "hostnetwork"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_values_are_refused_and_no_secret_is_shown(cluster, needed, values, words):
    refusal = cluster.helm("template", CHART, "-f-", input=json.dumps(needed | values))
    assert refusal.returncode != 0 and words in refusal.stderr
    assert "hush" not in refusal.stdout + refusal.stderr
