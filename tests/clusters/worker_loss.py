"""Run a job on a standalone cluster, and kill a worker while it runs a task."""

import json
import signal
import time
from http.client import HTTPConnection

from tests.clusters import servers

TASKS_BEFORE = 10  # The worker first finishes this many, so that shuffle files are lost with it.


def _executor(worker, ui_port):
    """What the driver's UI knows of the worker's executor; nothing while Spark starts."""
    for folder in worker.work.glob("app-*/*"):
        connection = HTTPConnection("127.0.0.1", ui_port, timeout=60)
        try:
            connection.request("GET", f"/api/v1/applications/{folder.parent.name}/executors")
            executors = json.load(connection.getresponse())
        except (OSError, ValueError):
            return {}
        finally:
            connection.close()
        return next((one for one in executors if one["id"] == folder.name), {})
    return {}


def _freeze_in_a_task(worker, ui_port):
    """Stop the worker if it is in a task. Once it is stopped, that task cannot end."""
    executor = _executor(worker, ui_port)
    if executor.get("completedTasks", 0) < TASKS_BEFORE or not executor["activeTasks"]:
        return False
    worker.program.send(signal.SIGSTOP)
    time.sleep(2)  # News of a task that has just ended reaches the UI.
    if _executor(worker, ui_port).get("activeTasks"):
        return True
    worker.program.send(signal.SIGCONT)
    return False


def run_losing_a_worker(words, folder):
    """Run a spark-submit command line to its end, and return the events that Spark logged."""
    ui_port = servers.free_port()
    event_logs = folder / "event-logs"
    event_logs.mkdir()
    with servers.standalone(folder) as (url, workers):
        settings = {
            "spark.master": url,
            "spark.cores.max": 2,
            "spark.executor.cores": 1,
            "spark.executor.memory": "1g",
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.shuffle.io.maxRetries": 0,  # The worker will not come back.
            "spark.sql.shuffle.partitions": 4,
            "spark.ui.port": ui_port,
            "spark.ui.liveUpdate.period": 0,
            "spark.eventLog.enabled": "true",
            "spark.eventLog.dir": event_logs.as_uri(),
            "spark.eventLog.compress": "false",
            "spark.eventLog.rolling.enabled": "false",
        }
        with servers.running([*words, *servers.conf(settings)], folder / "driver.log") as driver:
            driver.wait_for(lambda: _freeze_in_a_task(workers[0], ui_port), seconds=600)
            workers[0].program.send(signal.SIGKILL)
            driver.finish()
    [event_log] = event_logs.glob("app-*")
    return [json.loads(line) for line in event_log.read_text().splitlines()]


def of_kind(events, kind):
    return [event for event in events if event["Event"] == f"SparkListener{kind}"]


def retried_tasks(events):
    """Each (stage, partition) that was running on a lost executor, and succeeded on another."""
    lost = set()
    succeeded = set()
    for event in of_kind(events, "TaskEnd"):
        task = event["Stage ID"], event["Task Info"]["Partition ID"]
        reason = event["Task End Reason"]["Reason"]
        if reason == "ExecutorLostFailure":
            lost.add(task)
        elif reason == "Success":
            succeeded.add(task)
    return lost & succeeded
