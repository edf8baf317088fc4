"""Processes, ports and waits for the tests of tracking. Every wait has a deadline."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import time

from runner.tracking.delivery import Delivery
from runner.tracking.tracker import Tracker

DEADLINE = 180
REVIEWS = ["good fine day,yes", "bad,no", "so good,yes", "a very bad day,no", "fine,yes", "not good,no"]
TRAIN = ["+experiment=classify_text", "data.train=reviews.csv", "data.text=text", "data.label=label", "threads=1"]
TRAIN += ["model=text_lstm", "trainer.members=1", "optimizer=adam", "optimizer.lr=3e-3", "batching.size=16"]


def write_reviews(folder):
    (folder / "reviews.csv").write_text("\n".join(["text,label", *REVIEWS * 5]))


def eventually(condition):
    deadline = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def next_line(process):
    """Read a byte at a time, since what is in a buffer is hidden from `select`."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([process.stdout], [], [], DEADLINE)[0], "the process is silent"
        assert (byte := os.read(process.stdout.fileno(), 1)), "the process has ended"
        line += byte
    return line.decode()


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(command, folder, program=sys.executable, **options):
    """A process with a group of its own, which ends with it."""
    process = subprocess.Popen([program, *map(str, command)], cwd=folder, start_new_session=True, **options)
    try:
        yield process
    finally:
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(20)


def deliver(config, folder):
    delivery = Delivery(folder, config.address)
    delivery.send()
    assert not delivery.is_pending()
    return delivery.client.get_run(delivery.receipt.run_id)


def curve(client, run, key="train/loss"):
    return sorted((point.step, point.value) for point in client.get_metric_history(run.info.run_id, key))


def artifacts(client, run, folder=None):
    entries = client.list_artifacts(run.info.run_id, folder)
    return sorted(
        path for entry in entries for path in (artifacts(client, run, entry.path) if entry.is_dir else [entry.path])
    )


def log_steps(config, folder, steps, status="finished", params=None, **options):
    tracker = Tracker.start(config, folder, "name", "experiment", **options)
    tracker.params(params or {})
    for step in steps:
        tracker.metrics({"train/loss": 1 / step}, step)
    if status:
        tracker.finish(status)
    else:
        tracker._journal.close()  # as a kill does
    return folder
