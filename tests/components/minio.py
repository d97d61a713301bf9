"""A MinIO server on loopback, with a made-up key that may touch only one prefix of one bucket."""

import json
import re
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from tests.clusters import servers
from tests.components import fetched

BUCKET = "shop"
PREFIX = "team"
URI = f"s3a://{BUCKET}/{PREFIX}"
SECRET = "made-up-secret"  # of both users, `admin` and `job`
POLICY = {
    "Version": "2012-10-17",
    "Statement": [
        {
            "Effect": "Allow",
            "Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject"],
            "Resource": f"arn:aws:s3:::{BUCKET}/{PREFIX}/*",
        },
        {
            "Effect": "Allow",
            "Action": "s3:ListBucket",
            "Resource": f"arn:aws:s3:::{BUCKET}",
            "Condition": {"StringLike": {"s3:prefix": f"{PREFIX}/*"}},
        },
    ],
}


@dataclass(frozen=True)
class Store:
    folder: Path
    port: int

    def client(self, *words):
        """Run MinIO's client. A path in the store starts with the user's name."""
        users = {
            f"MC_HOST_{user}": f"http://{user}:{SECRET}@127.0.0.1:{self.port}"
            for user in ("admin", "job")
        }
        program = [fetched.MINIO / "mc", "--quiet", "--config-dir", self.folder / "client"]
        return servers.run([*program, *words], self.folder / "client.log", MC_UPDATE="off", **users)

    def upload(self, file):
        self.client("cp", file, f"job/{BUCKET}/{PREFIX}/{file.name}")
        return f"{URI}/{file.name}"

    def download(self, uri, folder):
        self.client("mirror", uri.replace("s3a://", "admin/"), folder)
        return folder

    def requests(self):
        """How many S3 requests the server has answered."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("GET", "/minio/metrics/v3/api/requests")
        metrics = connection.getresponse().read().decode()
        connection.close()
        counts = re.findall(r"(?m)^minio_api_requests_total\{.*\} (\S+)$", metrics)
        return round(sum(map(float, counts)))

    def spark_settings(self):
        s3a = {
            "endpoint": f"http://127.0.0.1:{self.port}",
            "endpoint.region": "us-east-1",
            "path.style.access": "true",
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "access.key": "job",
            "secret.key": SECRET,
        }
        return {f"spark.hadoop.fs.s3a.{key}": value for key, value in s3a.items()} | {
            "spark.driver.extraClassPath": fetched.spark_class_path("s3a"),
            "spark.executor.extraClassPath": fetched.spark_class_path("s3a"),
        }


@contextmanager
def minio(folder):
    store = Store(folder, servers.free_port())
    words = [fetched.MINIO / "minio", "server", folder / "data", "--certs-dir", folder / "certs"]
    variables = {
        "MINIO_ADDRESS": f"127.0.0.1:{store.port}",
        "MINIO_ROOT_USER": "admin",
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_PROMETHEUS_AUTH_TYPE": "public",
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    (folder / "policy.json").write_text(json.dumps(POLICY))
    with servers.serving(words, folder / "minio.log", store.port, **variables):
        store.client("ready", "admin")
        store.client("mb", f"admin/{BUCKET}")
        store.client("admin", "user", "add", "admin", "job", SECRET)
        store.client("admin", "policy", "create", "admin", "prefix", folder / "policy.json")
        store.client("admin", "policy", "attach", "admin", "prefix", "--user", "job")
        yield store
