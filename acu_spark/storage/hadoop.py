"""Spark's own Hadoop file systems, reached from the driver, with Spark's settings and keys."""

import base64
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.fs as pafs

from acu_spark.errors import AcuError

CHUNK_BYTES = 8 << 20  # in one message to or from the JVM
_ERRORS = {
    "FileNotFoundException": FileNotFoundError,
    "PathNotFoundException": FileNotFoundError,
    "NoSuchFileException": FileNotFoundError,
    "AccessControlException": PermissionError,
    "AccessDeniedException": PermissionError,
    "PathAccessDeniedException": PermissionError,
    "PathPermissionException": PermissionError,
    "FileAlreadyExistsException": FileExistsError,
    "ParentNotDirectoryException": NotADirectoryError,
    "PathIsNotDirectoryException": NotADirectoryError,
}


def classic_session() -> Any:
    """This process's SparkSession, from any thread. None under Connect, or without Spark."""
    session_class = getattr(sys.modules.get("pyspark.sql.session"), "SparkSession", None)
    return getattr(session_class, "_instantiatedSession", None)


@contextmanager
def _as_os_errors(path: str) -> Iterator[None]:
    from py4j.protocol import Py4JJavaError

    # pyspark turns some of Java's errors into its own. With a session, it is already loaded.
    converted = sys.modules["pyspark.errors"].PySparkException
    try:
        yield
    except converted as error:
        raise OSError(f"{path}: {str(error).splitlines()[0]}") from error
    except Py4JJavaError as error:
        name = error.java_exception.getClass().getSimpleName()
        message = str(error.java_exception.getMessage()).partition("\n")[0]
        if name == "UnsupportedFileSystemException" or "ClassNotFoundException" in message:
            raise AcuError(
                f"{path} is on no file system that Spark has: {message}. Check the scheme, or add "
                "its connector with --packages."
            ) from None
        # Java reports a local file that it may not open as one that is not found.
        refused = message.endswith("(Permission denied)")
        kind = PermissionError if refused else _ERRORS.get(name, OSError)
        raise kind(f"{path}: {message}") from error


class _Input(io.RawIOBase):
    """A Hadoop input stream as a seekable Python file."""

    def __init__(self, jvm: Any, stream: Any, path: str, size: int) -> None:
        self._stream = stream
        self._path = path
        self._size = size
        self._position = 0
        self._new_buffer = getattr(jvm, "java.io.ByteArrayOutputStream")
        self._encoder = getattr(jvm, "java.util.Base64").getEncoder()
        self._copy = getattr(jvm, "org.apache.commons.io.IOUtils").copyLarge

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        self._position = origin + offset
        return self._position

    def readinto(self, target: Any) -> int:
        view = memoryview(target).cast("B")
        wanted = max(0, min(len(view), self._size - self._position))
        with _as_os_errors(self._path):
            for start in range(0, wanted, CHUNK_BYTES):
                count = min(CHUNK_BYTES, wanted - start)
                view[start : start + count] = self._fetch(self._position + start, count)
        self._position += wanted
        return wanted

    def _fetch(self, start: int, count: int) -> bytes:
        """The bytes travel as text, since py4j decodes a byte array one byte at a time."""
        text = self._new_buffer(count * 4 // 3 + 4)
        encoding = self._encoder.wrap(text)
        self._stream.seek(start)
        copied = self._copy(self._stream, encoding, 0, count)
        encoding.close()
        content = base64.b64decode(text.toString())
        if copied != count:
            raise OSError(f"{self._path} became shorter while it was read.")
        return content

    def close(self) -> None:
        if not self.closed:
            super().close()
            with _as_os_errors(self._path):
                self._stream.close()


class HadoopStore:
    """A `files.Store` whose paths are whole URIs."""

    def __init__(self, spark: Any) -> None:
        self._spark = spark

    @contextmanager
    def _at(self, path: str) -> Iterator[tuple[Any, Any]]:
        """Hadoop's `FileSystem` and `Path`, found as Spark's own readers find them."""
        with _as_os_errors(path):
            place = self._path(path)
            settings = self._spark._jsparkSession.sessionState().newHadoopConf()
            yield place.getFileSystem(settings), place

    def _path(self, path: str) -> Any:
        is_root = path.count("/") == 2
        return getattr(self._spark._jvm, "org.apache.hadoop.fs.Path")(path + "/" * is_root)

    def info(self, path: str) -> pafs.FileInfo:
        try:
            with self._at(path) as (system, place):
                return _described(path, system.getFileStatus(place))
        except (FileNotFoundError, NotADirectoryError):
            return pafs.FileInfo(path, pafs.FileType.NotFound)

    def entries(self, folder: str) -> list[pafs.FileInfo]:
        with self._at(folder) as (system, place):
            found = list(system.listStatus(place))
            if len(found) == 1 and found[0].getPath().depth() == place.depth():
                raise NotADirectoryError(f"{folder} is a file.")
            return [_described(f"{folder}/{one.getPath().getName()}", one) for one in found]

    def open(self, path: str) -> pa.NativeFile:
        with self._at(path) as (system, place):
            size = system.getFileStatus(place).getLen()
            return pa.PythonFile(_Input(self._spark._jvm, system.open(place), path, size), "r")

    def write(self, path: str, content: pa.Buffer) -> None:
        with self._at(path) as (system, place):
            stream = system.create(place, True)
            try:
                for start in range(0, len(content), CHUNK_BYTES):
                    stream.write(content[start : start + CHUNK_BYTES].to_pybytes())
            except BaseException:
                # Closing would publish the part that was written.
                if stream.hasCapability("fs.capability.outputstream.abortable"):
                    stream.abort()
                else:
                    stream.close()
                raise
            stream.close()

    def replace(self, source: str, target: str) -> None:
        """HDFS renames nothing onto a file that exists, so the target is missing for a moment."""
        with self._at(target) as (system, place):
            for _ in range(3):  # Another job may write the target in that moment.
                system.delete(place, False)
                if system.rename(self._path(source), place):
                    return
        raise OSError(f"{source} cannot be renamed to {target}.")

    def remove(self, path: str) -> None:
        with self._at(path) as (system, place):
            if not system.delete(place, True) and system.exists(place):
                raise OSError(f"{path} cannot be removed.")


def _described(path: str, status: Any) -> pafs.FileInfo:
    modified = status.getModificationTime() * 1_000_000
    if status.isDirectory():
        return pafs.FileInfo(path, pafs.FileType.Directory, mtime_ns=modified)
    return pafs.FileInfo(path, pafs.FileType.File, mtime_ns=modified, size=status.getLen())
