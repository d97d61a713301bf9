"""Stores other than the local disk, all on this machine."""

import threading
import uuid
from contextlib import contextmanager

from acu_spark.storage import hadoop


def mounted(spark, folder):
    """A local folder under a URI that only Spark can open."""
    name = f"t{uuid.uuid4().hex}"
    spark.conf.set(f"fs.viewfs.mounttable.{name}.link./data", folder.as_uri())
    return f"viewfs://{name}/data"


def use_endpoint(monkeypatch, port):
    """Send S3 requests through pyarrow to a port on loopback, with made-up keys."""
    monkeypatch.setattr(hadoop, "classic_session", lambda: None)
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@contextmanager
def s3_bucket(monkeypatch):
    """An empty bucket's URI, and a list that gains the key or prefix of each request to it."""
    import boto3
    from moto.server import create_backend_app
    from werkzeug import Request
    from werkzeug.serving import make_server

    bucket = uuid.uuid4().hex
    keys = []
    backend = create_backend_app("s3")

    def recording(environment, respond):
        request = Request(environment)
        if "delete" not in request.args:  # A bulk delete has its keys in its body.
            keys.append(request.args.get("prefix", request.path.removeprefix(f"/{bucket}")[1:]))
        return backend(environment, respond)

    server = make_server("127.0.0.1", 0, recording, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        use_endpoint(monkeypatch, server.port)
        boto3.Session().client("s3").create_bucket(Bucket=bucket)
        keys.clear()
        yield f"s3://{bucket}", keys
    finally:
        server.shutdown()
