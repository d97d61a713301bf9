"""A Kafka broker on loopback, which is also its own controller."""

from contextlib import contextmanager

from tests.clusters import servers
from tests.components import fetched


@contextmanager
def kafka(folder):
    """Yields the broker's address. A topic is made when it is first written, in two partitions."""
    port = servers.free_port()
    broker = f"127.0.0.1:{port}"
    controller = f"127.0.0.1:{servers.free_port()}"
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{controller}",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"PLAINTEXT://{broker},CONTROLLER://{controller}",
        "log.dirs": folder / "data",
        "num.partitions": 2,
        "offsets.topic.replication.factor": 1,
    }
    properties = folder / "server.properties"
    properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    java = [fetched.JAVA, "-Xmx512m", "-cp", fetched.class_path("kafka-broker")]
    formatting = ["kafka.tools.StorageTool", "format", "--cluster-id", "A" * 21 + "g"]
    servers.run([*java, *formatting, "--config", properties], folder / "format.log")
    with servers.serving([*java, "kafka.Kafka", properties], folder / "kafka.log", port):
        yield broker
