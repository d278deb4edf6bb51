"""The metrics, as a real Prometheus scrapes them and the dashboard asks for them."""

import json
import math
import socket
import subprocess
import urllib.parse
import urllib.request

import pytest
from support.tree import TOP, eventually, run

pytestmark = pytest.mark.one_thread

PROGRAMS = TOP / "build/prometheus/usr/bin"


@pytest.fixture
def prometheus(tmp_path):
    """Starts one that scrapes a server, and gives the function that asks it."""
    if not (PROGRAMS / "prometheus").exists():
        pytest.skip("Prometheus is not in build/prometheus; run deploy/setup --tests")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    started = []

    def query(expression):
        url = f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
                return [float(each["value"][1]) for each in json.load(answer)["data"]["result"]]
        except OSError:
            return []

    def start(server):
        job = {"job_name": "rgpu", "static_configs": [{"targets": [server.metrics_address]}]}
        config = {"global": {"scrape_interval": "250ms"}, "scrape_configs": [job]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        flags = [f"--config.file={tmp_path}/prometheus.yml", f"--web.listen-address={address}"]
        flags += [f"--storage.tsdb.path={tmp_path}/data", "--log.level=error"]
        started.append(subprocess.Popen([PROGRAMS / "prometheus", *flags]))
        return query

    yield start
    for process in started:
        process.kill()
        process.wait()


def test_every_query_of_the_dashboard_has_data(station, tenant, prometheus):
    server = station("--metrics", "127.0.0.1:0")
    token = server.token("vision")
    query = prometheus(server)
    running = tenant(server, "-p", "0.5", "--transport", "tcp", token=token)
    assert running.take("plain", 100) and running.works() and not running.take("plain", 4000)
    assert "place 1" in tenant(server, "-n", "1", token=token).process.stderr.readline()
    assert eventually(lambda: query('count_over_time(rgpu_workers{tenant="vision"}[1m]) > 3'), 60)

    def of_tenant(metric):
        return sum(query(f'rgpu_{metric}{{tenant="vision"}}'))

    assert eventually(lambda: of_tenant("queue_length") == 1, 5)
    assert [of_tenant(name) for name in ("leases", "workers", "leases_granted_total")] == [1, 1, 1]
    assert of_tenant("tenant_memory_reserved_bytes") == 2048 << 20
    assert of_tenant("tenant_memory_used_bytes") == 100 << 20
    assert of_tenant("allocations_refused_total") > 0
    assert 16384 < of_tenant("link_bytes_total") < 1 << 20

    dashboard = json.loads((TOP / "deploy/grafana/rgpu.json").read_text())
    expressions = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert len(expressions) > 10
    for expression in expressions:
        values = query(expression.replace("$server", ".*"))
        assert values and all(map(math.isfinite, values)), expression
    linted = run([PROGRAMS / "promtool", "check", "metrics"], input=server.get("/metrics"))
    assert linted.returncode == 0, linted.stderr
