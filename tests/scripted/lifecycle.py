"""The plants that act on the process rather than on a reply."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from journal import Journal
from plants import Plants

# Bounded, so that even a failed test leaves nothing running for long.
_LINGER = "import time; time.sleep(300)"


def on_start(plants: Plants, journal: Journal) -> None:
    if plants.find("ignore-sigterm"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if plant := plants.find("print-env"):
        print(f"{plant.get('name')} is {os.environ.get(plant.get('name'))}", flush=True)
    if plant := plants.find("rewrite"):
        Path(plant.get("path")).write_text(f"rewritten in start {journal.start}")
    for name in filter(plants.find, ("grandchild", "daemon")):
        command = [sys.executable, "-S", "-c", _LINGER, *sys.argv[1:]]  # recognisable by its arguments
        child = subprocess.Popen(command, start_new_session=name == "daemon")
        journal.write("grandchild", pid=child.pid)
    if plant := plants.find("slow-start"):
        journal.write("slow-start")
        while not Path(plant.get("until")).exists():
            time.sleep(0.1)
    if plant := plants.find("exit-at-start"):
        die("the weights could not be loaded", plant.get("status", 1))


def die(message: str, status: int) -> None:
    print(f"fatal: {message}", file=sys.stderr, flush=True)
    if status < 0:
        os.kill(os.getpid(), -status)
    os._exit(status)
