"""The processes of a pod's containers. Inside the cluster's PID namespace no others can be seen."""

from contextlib import suppress

import psutil


def python_in(pods, argument):
    """The Python processes that have `argument`, in the pods whose names begin with `pods`."""
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if not process.name().startswith(("python", "parity")) or argument not in process.cmdline():
                continue
            if process.environ().get("HOSTNAME", "").startswith(pods):
                found.append(process)
    return found
