"""HDFS and YARN on loopback: Hadoop's four daemons, from the jar of its mini-clusters."""

import os
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

from tests.clusters import servers
from tests.components import fetched

NAME_NODE = "hdfs.server.namenode.NameNode"
DATA_NODE = "hdfs.server.datanode.DataNode"
RESOURCE_MANAGER = "yarn.server.resourcemanager.ResourceManager"
NODE_MANAGER = "yarn.server.nodemanager.NodeManager"
# Each daemon, in the order of starting, with the setting of the address that it is awaited on.
DAEMONS = {
    NAME_NODE: "dfs.namenode.rpc-address",
    RESOURCE_MANAGER: "yarn.resourcemanager.address",
    DATA_NODE: "dfs.datanode.address",
    NODE_MANAGER: "yarn.nodemanager.address",
}
OTHER_ADDRESSES = [
    "dfs.namenode.http-address",
    "dfs.datanode.http.address",
    "dfs.datanode.ipc.address",
    "yarn.resourcemanager.admin.address",
    "yarn.resourcemanager.resource-tracker.address",
    "yarn.resourcemanager.scheduler.address",
    "yarn.resourcemanager.webapp.address",
    "yarn.nodemanager.localizer.address",
    "yarn.nodemanager.collector-service.address",
    "yarn.nodemanager.webapp.address",
]


@dataclass(frozen=True)
class Hadoop:
    folder: Path

    @property
    def conf(self):
        return self.folder / "conf"

    def java(self, main):
        path = os.pathsep.join([str(self.conf), fetched.class_path("hadoop")])
        options = ["-Xmx512m", "--add-opens=java.base/java.lang=ALL-UNNAMED"]
        return [fetched.JAVA, *options, "-cp", path, f"org.apache.hadoop.{main}"]

    def shell(self, *words):
        """Run `hadoop fs`."""
        servers.run([*self.java("fs.FsShell"), *words], self.folder / "shell.log")


def _settings(folder, ports):
    return {key: f"127.0.0.1:{port}" for key, port in ports.items()} | {
        "fs.defaultFS": f"hdfs://127.0.0.1:{ports[DAEMONS[NAME_NODE]]}",
        "hadoop.tmp.dir": folder / "data",
        "dfs.replication": 1,
        "dfs.datanode.hostname": "127.0.0.1",
        "yarn.nodemanager.hostname": "127.0.0.1",
        "yarn.nodemanager.log-dirs": folder / "containers",
        "yarn.nodemanager.user-home-dir": servers.NO_HOME["HOME"],
        "yarn.nodemanager.env-whitelist": "JAVA_HOME,PATH,SPARK_LOCAL_IP",
        "yarn.nodemanager.process-kill-wait.ms": 500,
        "yarn.nodemanager.pmem-check-enabled": "false",
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.nodemanager.disk-health-checker.enable": "false",
        "yarn.resourcemanager.am.max-attempts": 1,
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": 100,
        "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
    }


def _write_conf(folder, settings):
    entries = "".join(
        f"<property><name>{key}</name><value>{escape(str(value))}</value></property>\n"
        for key, value in settings.items()
    )
    folder.mkdir()
    for name in ("core-site", "hdfs-site", "yarn-site", "capacity-scheduler"):
        (folder / f"{name}.xml").write_text(f"<configuration>\n{entries}</configuration>\n")


@contextmanager
def hadoop(folder):
    cluster = Hadoop(folder)
    ports = {key: servers.free_port() for key in [*DAEMONS.values(), *OTHER_ADDRESSES]}
    _write_conf(cluster.conf, _settings(folder, ports))
    servers.run([*cluster.java(NAME_NODE), "-format"], folder / "format.log")
    variables = servers.NO_HOME | {"PYTHONPATH": None}
    with ExitStack() as stack:
        daemons = {}
        for main, address in DAEMONS.items():
            log = folder / f"{main.rpartition('.')[2]}.log"
            server = servers.serving(cluster.java(main), log, ports[address], **variables)
            daemons[main] = stack.enter_context(server)
        # Containers are outside its process group, and only an orderly exit ends them.
        stack.callback(daemons[NODE_MANAGER].process.wait, 60)
        stack.callback(daemons[NODE_MANAGER].process.terminate)
        yield cluster
