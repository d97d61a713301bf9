"""The file systems of `pyarrow.fs`: the local disk, and URIs where there is no JVM."""

import os
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.fs as pafs

from acu_spark.errors import AcuError

S3_ATTEMPTS = 10  # The waits between them double up to 20 s, and add up to over a minute.


@dataclass(frozen=True)
class ArrowStore:
    """A `files.Store`. In its paths, `root` stands for the folder `base` of the file system."""

    system: pafs.FileSystem
    root: str = ""
    base: str = ""

    def _inner(self, path: str) -> str:
        return self.base + path.removeprefix(self.root)

    def info(self, path: str) -> pafs.FileInfo:
        return self.system.get_file_info(self._inner(path))

    def entries(self, folder: str) -> list[pafs.FileInfo]:
        inner = self._inner(folder)
        # On GCS, a folder without a marker object shows only in the paths of its files.
        selector = pafs.FileSelector(
            inner, allow_not_found=True, recursive=self.system.type_name == "gcs"
        )
        found = {}
        for entry in self.system.get_file_info(selector):
            name, _, deeper = entry.path.removeprefix(inner).strip("/").partition("/")
            implied = pafs.FileInfo(f"{inner}/{name}", pafs.FileType.Directory)
            found[name] = implied if deeper else entry
        return list(found.values())

    def open(self, path: str) -> pa.NativeFile:
        return self.system.open_input_file(self._inner(path))

    def write(self, path: str, content: pa.Buffer) -> None:
        inner = self._inner(path)
        if self.system.type_name not in ("s3", "gcs", "abfs"):
            self.system.create_dir(inner.rsplit("/", 1)[0])
        with self.system.open_output_stream(inner, compression=None) as file:
            file.write(content)

    def replace(self, source: str, target: str) -> None:
        self.system.move(self._inner(source), self._inner(target))

    def remove(self, path: str) -> None:
        if self.info(path).type == pafs.FileType.Directory:
            self.system.delete_dir(self._inner(path))
        else:
            self.system.delete_file(self._inner(path))


LOCAL = ArrowStore(pafs.LocalFileSystem())


@lru_cache
def remote_store(root: str) -> ArrowStore:
    """The store of a URI's scheme and host, such as `s3://bucket`."""
    if root.startswith(("s3:", "s3a:", "s3n:")):
        return _s3_store(root)
    try:
        system, base = pafs.FileSystem.from_uri(f"{root}/")
    except pa.ArrowInvalid as error:
        raise AcuError(
            f"{root} is on no file system that pyarrow knows, and there is no classic "
            f"SparkSession to open it: {error}"
        ) from None
    return ArrowStore(system, root, base.rstrip("/"))


def _s3_store(root: str) -> ArrowStore:
    address = urlsplit(root)
    bucket = address.netloc.rpartition("@")[2]
    if endpoint := os.environ.get("AWS_ENDPOINT_URL"):
        scheme, host = endpoint.split("://")
        region = os.environ.get("AWS_REGION", "us-east-1")
        place = {"scheme": scheme, "endpoint_override": host, "region": region}
    else:
        place = {"region": pafs.resolve_s3_region(bucket)}
    system = pafs.S3FileSystem(
        access_key=address.username and unquote(address.username),
        secret_key=address.password and unquote(address.password),
        retry_strategy=pafs.AwsStandardS3RetryStrategy(S3_ATTEMPTS),
        **place,
    )
    return ArrowStore(system, root, bucket)
