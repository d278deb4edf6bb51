import pytest
from cluster import PROGRAMS, Cluster, manifest, succeeded
from support.pool import create_token


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """With the namespaces `rgpu` for servers and `vision` for clients, as the manual has them."""
    if not (PROGRAMS / "kube-apiserver").exists():
        pytest.skip("Kubernetes is not in build/kubernetes; run deploy/setup --tests")
    with Cluster(tmp_path_factory.mktemp("cluster")) as started:
        started.start()
        started.add_namespace("rgpu", "privileged")
        started.add_namespace("vision", "restricted")
        runtime = manifest("RuntimeClass", "nvidia", "node.k8s.io/v1", handler="nvidia")
        succeeded(started.apply(None, runtime))
        yield started


@pytest.fixture(scope="session")
def pool(tree, tmp_path_factory):
    """The administrator's folder, with the identity and `vision.token`."""
    folder = tmp_path_factory.mktemp("pool")
    (folder / "vision.token").write_text(create_token(tree, folder, "vision") + "\n")
    return folder


@pytest.fixture(scope="session")
def needed(pool):
    """The values that have no default."""
    return {
        "image": {"repository": "registry.example.com:5000/rgpu-server"},
        "identity": {"value": (pool / "identity").read_text()},
    }
