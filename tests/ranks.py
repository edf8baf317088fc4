"""Starts ranks on this machine's loopback. As a program, it runs many commands in one launch, which saves time."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

MPIEXEC = Path(sys.executable).with_name("mpiexec")
LOOPBACK = ("-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1")
DEVICES = {"UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo", "FI_SOCKETS_IFACE": "lo"}
RUN = (sys.executable, "-m", "runner")
needs_mpi = pytest.mark.skipif(not MPIEXEC.exists(), reason="the extra mpi is not installed")


def mpiexec(folder, *arguments, timeout=300):
    """Its exit status and output."""
    command = [MPIEXEC, *LOOPBACK, *map(str, arguments)]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=os.environ | DEVICES, **pipes) as launcher:
        try:
            output = launcher.communicate(timeout=timeout)[0]
        finally:
            launcher.kill()  # its ranks end with it
    return launcher.returncode, output


def train_all(folder, ranks, commands):
    # Without -P, the folder tests/runner would stand in for the package.
    status, output = mpiexec(folder, "-n", ranks, sys.executable, "-P", __file__, json.dumps(commands))
    assert status == 0, output


if __name__ == "__main__":
    from runner.base.process.mpi import MpiRanks, launched_ranks
    from runner.config.command import open_command
    from runner.jobs.launch import launch
    from runner.tasks import TASKS

    joined = MpiRanks(launched_ranks())
    for words in json.loads(sys.argv[1]):
        with open_command(words, TASKS) as opened:
            launch(opened, ranks=joined)
        joined.gather(None)  # the next may read what this one wrote
    joined.end(0)
