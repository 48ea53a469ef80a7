"""A Celery app as its manual sets one up for quorum queues, with a worker and a caller.

Usage: python3 celery_app.py URL
"""

import os
import subprocess
import sys
import time
from typing import Any

from celery import Celery, Task  # type: ignore[import-untyped]

TIMEOUT = 60

if __name__ == "__main__":
    os.environ["AMQP_URL"] = sys.argv[1]

app = Celery("celery_app", broker=os.environ["AMQP_URL"], backend="rpc://")
app.conf.update(
    task_default_queue_type="quorum",
    # Countdowns wait in the broker only for an exchange that is not direct.
    task_default_exchange="tasks",
    task_default_exchange_type="topic",
    broker_transport_options={"confirm_publish": True},
    broker_native_delayed_delivery_queue_type="quorum",
    task_acks_late=True,
)


def add(first: int, second: int) -> int:
    return first + second


def describe(task: Task) -> dict[str, Any]:
    deaths = (task.request.headers or {}).get("x-death", [])
    return {"time": time.time(), "queues": sorted(each["queue"] for each in deaths)}


def fail_twice(task: Task) -> int:
    if task.request.retries < 2:
        raise task.retry(countdown=1)
    return int(task.request.retries)


def always_fail(task: Task) -> None:
    raise task.retry(exc=ValueError("no luck"), countdown=1, max_retries=1)


add_task = app.task(add, name="add")
describe_task = app.task(describe, name="describe", bind=True)
fail_twice_task = app.task(fail_twice, name="fail_twice", bind=True)
always_fail_task = app.task(always_fail, name="always_fail", bind=True)


def call_tasks() -> None:
    # This result also shows that the worker has declared the queues that delay.
    assert add_task.delay(2, 3).get(TIMEOUT) == 5

    sent = time.time()
    delayed = describe_task.apply_async(countdown=3)
    retried, failed = fail_twice_task.delay(), always_fail_task.delay()
    sums = [add_task.delay(number, number) for number in range(20)]

    assert [each.get(TIMEOUT) for each in sums] == list(range(0, 40, 2))
    assert retried.get(TIMEOUT) == 2
    error = failed.get(TIMEOUT, propagate=False)
    assert repr(error) == "ValueError('no luck')", error
    run = delayed.get(TIMEOUT)
    # Three seconds are one in the first of these queues, and two in the second.
    assert run["queues"] == ["celery_delayed_0", "celery_delayed_1"], run
    assert run["time"] - sent > 2.9, run


if __name__ == "__main__":
    command = [sys.executable, "-B", "-m", "celery", "-A", "celery_app", "worker"]
    worker = subprocess.Popen([*command, "--pool=solo"], cwd=os.path.dirname(__file__))
    try:
        call_tasks()
    finally:
        worker.kill()
        worker.wait()
