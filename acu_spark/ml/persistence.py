"""A saved model: pyspark.ml's `metadata`, and `model`, an output folder like any other."""

import json
from typing import Any

from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReader

from acu_spark.errors import AcuError
from acu_spark.spark.names import spark_path
from acu_spark.storage import files
from acu_spark.storage.copies import copy_model
from acu_spark.storage.runs import Manifest


def _model_folder(path: str) -> str:
    return f"{files.absolute(path)}/model"


class ModelWriter(DefaultParamsWriter):
    def __init__(self, instance: Any, manifest: Manifest) -> None:
        super().__init__(instance)
        self._manifest = manifest

    def save(self, path: str) -> None:
        """pyspark's own way of overwriting needs a JVM, which Spark Connect lacks."""
        folder = files.absolute(path)
        if f"{self._manifest.output}/".startswith(f"{folder}/"):
            raise AcuError(f"The model reads its tables from {path}. Save it in another folder.")
        if self.shouldOverwrite:
            files.remove(folder)
        elif files.exists(folder):
            raise AcuError(f"{path} exists. To replace it, use write().overwrite().save(path).")
        copy_model(self._manifest, _model_folder(path))
        self.saveImpl(spark_path(folder, glob=False))


class ModelReader(MLReader):
    def __init__(self, kind: type) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        lines = self.sparkSession.read.text(spark_path(f"{files.absolute(path)}/metadata"))
        metadata = json.loads(lines.collect()[0].value)
        model = self._kind(_model_folder(path), metadata["paramMap"].get("tempDir"))
        DefaultParamsReader.getAndSetParams(model._resetUid(metadata["uid"]), metadata)
        return model
