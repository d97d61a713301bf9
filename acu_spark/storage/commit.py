"""Make a run current: work out its manifest, and write it."""

import json
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

from acu_spark.storage import files, links
from acu_spark.storage.runs import (
    CORE_TABLES,
    FORMAT_VERSION,
    MANIFEST,
    MODEL_FACTS,
    PRODUCT,
    Manifest,
    Run,
    exclusive,
)

log = logging.getLogger(__name__)

# `user:password@`, or a token before the host of a web address. Azure's `container@` is no secret.
_CREDENTIALS = re.compile(
    r"(?<=://)[^/\s:@]*:(?!\d+/)[^\s@]*@|(?:(?<=http://)|(?<=https://))[^/\s]*@"
)
_PARAMETER = re.compile(r"([?&;][\w.-]+=)[^&;\s]*")


def without_secrets(value: Any) -> Any:
    """A JSON value whose URLs have no credentials, and `***` for the value of each parameter."""
    if isinstance(value, dict):
        return {key: without_secrets(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [without_secrets(inner) for inner in value]
    if isinstance(value, str) and "://" in value:
        return _PARAMETER.sub(r"\1***", _CREDENTIALS.sub("", value))
    return value


def commit(run: Run, facts: dict[str, Any], base: Manifest | None) -> Manifest:
    """Make a run current. It inherits the tables that it does not outdate.

    Args:
        run: The run, with all its tables written.
        facts: What the manifest records. `facts["tables"]` may name tables of earlier runs,
            relative to the output, to carry along.
        base: What was current when the run began. If the run's tables go with that model and
            another job has replaced it, the run is finished but does not become current.
    """
    own = _own_content(run, facts)
    with exclusive(run.output):
        current = Manifest.find(run.output)
        superseded = _depends_on_model(own) and _model_run(current) != _model_run(base)
        inherited = _inherit(base if superseded else current, own)
        content = {
            "product": PRODUCT,
            "format_version": FORMAT_VERSION,
            **stamp(run),
            **inherited,
            "contents": _contents(run, inherited["tables"], [base, current]),
            **({"superseded": True} if superseded else {}),
        }
        manifest = Manifest(run.output, content)
        finish(manifest, current)
    if superseded:
        log.warning(
            "Another job replaced the model in %s meanwhile. This run's tables belong to the "
            "old model, so they are only in %s.",
            run.output,
            run.folder,
        )
    return manifest


def stamp(run: Run) -> dict[str, str]:
    """What the manifest of a run that finishes now says of it."""
    return {"run_id": run.id, "finished": datetime.now(UTC).isoformat(timespec="microseconds")}


def finish(manifest: Manifest, current: Manifest | None) -> None:
    """Write a run's manifest and, unless it is superseded, put it in the place of `current`."""
    text = json.dumps(manifest.content, indent=1, allow_nan=False).encode()
    files.write_bytes(manifest.run.manifest_path, text)
    if not manifest.superseded:
        files.write_bytes(f"{manifest.output}/{MANIFEST}", text)
        links.point_latest(manifest, current)


def _own_content(run: Run, facts: dict[str, Any]) -> dict[str, Any]:
    own = {**without_secrets(facts), "tables": dict(facts.get("tables", {})), "files": {}}
    for entry in files.children(run.folder).values():
        name = entry.base_name
        if name[0].isalpha() and name != MANIFEST:
            own["files" if entry.is_file else "tables"][name] = f"runs/{run.id}/{name}"
    if "model" in own:
        own.setdefault("model_run", run.id)
    return own


def _contents(
    run: Run, tables: dict[str, str], earlier: list[Manifest | None]
) -> dict[str, dict[str, int] | None]:
    """The parts, bytes and rows that each table was written with. Format 1 did not record them."""
    known = {
        path: manifest.content.get("contents", {}).get(name)
        for manifest in filter(None, earlier)
        for name, path in manifest.content["tables"].items()
    }

    def describe(path: str) -> dict[str, int] | None:
        if path in known:
            return known[path]
        sizes = files.part_sizes(f"{run.output}/{path}")
        return {"parts": len(sizes), "bytes": sum(sizes.values()), "rows": files.count_rows(sizes)}

    with ThreadPoolExecutor(8) as pool:
        return dict(zip(tables, pool.map(describe, tables.values()), strict=True))


def _depends_on_model(own: dict[str, Any]) -> bool:
    """Whether the run has no model of its own, and has tables that a new model would drop."""
    others = own["tables"].keys() - CORE_TABLES - {"run_history", "bad_rows"}
    return "model" not in own and "core_users" not in own["tables"] and bool(others)


def _model_run(manifest: Manifest | None) -> str | None:
    return manifest.model_run if manifest else None


def outdates(content: dict[str, Any], table: str) -> bool:
    """A new core outdates the core's tables, a new model all the others, and any run `bad_rows`."""
    if table in CORE_TABLES:
        return "core_users" in content["tables"]
    return "model" in content or table == "bad_rows"


def _inherit(earlier: Manifest | None, own: dict[str, Any]) -> dict[str, Any]:
    if not earlier:
        return own
    tables = earlier.content["tables"]
    kept = {name: path for name, path in tables.items() if not outdates(own, name)}
    if "model" in own:
        return {**own, "tables": kept | own["tables"]}
    facts = {key: earlier.content[key] for key in MODEL_FACTS if key in earlier.content}
    return {
        **facts,
        **own,
        "tables": kept | own["tables"],
        "files": earlier.content["files"] | own["files"],
    }
