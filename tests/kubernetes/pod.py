"""Does a kubelet's part for one pod, with plain processes and a folder in place of mounts."""

import base64
import os
import re
import shutil
import urllib.error
import urllib.request
from pathlib import Path

from support.tree import run


class Pod:
    """`node` stands for the node's root. `image` maps names in the images to files here."""

    def __init__(self, cluster, workload, node, image):
        self.spec = workload["spec"]["template"]["spec"]
        [self.main] = self.spec["containers"]
        self._cluster, self._namespace = cluster, workload["metadata"]["namespace"]
        self._node, self._image = node, image
        self._volumes = {volume["name"]: volume for volume in self.spec["volumes"]}
        self.refresh_volumes()

    def refresh_volumes(self):
        for container in [*self.spec.get("initContainers", []), self.main]:
            for mount in container["volumeMounts"]:
                self._fill(self._place(container, mount), mount)

    def _place(self, container, mount):
        for outer in container["volumeMounts"]:
            if mount["mountPath"].startswith(outer["mountPath"] + "/"):
                rest = os.path.relpath(mount["mountPath"], outer["mountPath"])
                return self._place(container, outer) / rest
        host = self._volumes[mount["name"]].get("hostPath")
        return self._node / (host["path"].lstrip("/") if host else mount["name"])

    def _fill(self, place, mount):
        files = self._files(self._volumes[mount["name"]])
        if "subPath" in mount:
            place, files = place.parent, {place.name: files[mount["subPath"]]}
        place.mkdir(parents=True, exist_ok=True)
        for name, (content, mode) in files.items():
            (place / name).write_bytes(content)
            (place / name).chmod(mode)

    def _files(self, volume):
        if source := volume.get("secret"):
            data = self._cluster.get(self._namespace, "secret", source["secretName"])["data"]
            data = {key: base64.b64decode(value) for key, value in data.items()}
        elif source := volume.get("configMap"):
            data = self._cluster.get(self._namespace, "configmap", source["name"]).get("data", {})
            data = {key: value.encode() for key, value in data.items()}
        else:
            return {}
        items = source.get("items") or [{"key": key, "path": key} for key in data]
        mode = source["defaultMode"]
        return {item["path"]: (data[item["key"]], item.get("mode", mode)) for item in items}

    def words(self, container, command=None):
        """A container's command, or another in that container, with the paths of this machine."""
        places = self._image | {
            mount["mountPath"]: self._place(container, mount) for mount in container["volumeMounts"]
        }
        names = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))
        start = re.compile(f"(?:^|(?<==))({names})(?=/|$)")
        command = command or container["command"] + container.get("args", [])
        mapped = [start.sub(lambda found: str(places[found[1]]), word) for word in command]
        return [*self._limits(container), *mapped]

    def path(self, inside):
        return Path(self.words(self.main, [inside])[-1])

    @staticmethod
    def _limits(container):
        """Root keeps only the container's capabilities. Other users have none to lose."""
        if os.geteuid() != 0:
            return []
        added = container["securityContext"]["capabilities"].get("add", [])
        kept = ",".join(["-all", *(f"+{name.lower()}" for name in added)])
        return [shutil.which("setpriv"), "--no-new-privs", f"--bounding-set={kept}"]

    @staticmethod
    def env(container):
        return {each["name"]: each["value"] for each in container.get("env", [])}

    def execute(self, *command):
        return run(self.words(self.main, list(command)), self.env(self.main))

    def passes(self, kind):
        probe = self.main[f"{kind}Probe"]
        if "exec" in probe:
            return self.execute(*probe["exec"]["command"]).returncode == 0
        ports = {port["name"]: port["containerPort"] for port in self.main["ports"]}
        url = f"http://127.0.0.1:{ports[probe['httpGet']['port']]}{probe['httpGet']['path']}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(url, timeout=probe["timeoutSeconds"]):
                return True
        except urllib.error.URLError:
            return False
