"""`parity compare`."""

import sys
from argparse import Namespace

from parity_runner.bundle.store import Store
from parity_runner.errors import BadInput
from parity_runner.fleet.display import print_comparison
from parity_runner.fleet.offline import compare
from parity_runner.fleet.profile import Profiler
from parity_runner.report.terminal import standard_output
from parity_runner.verdict import exit_status


def command(arguments: Namespace) -> int:
    if arguments.max_slowdown is not None and not 0 <= arguments.max_slowdown <= 1:
        raise BadInput("--max-slowdown: is not a share from 0 to 1; write 0.1 for 10%")
    stores: dict[object, Store] = {}
    for store in map(Store, [arguments.bundle, *arguments.others]):
        if stores.setdefault(store.directory.resolve() if store.directory else store.url, store) is not store:
            raise BadInput(f"{store.url}: is named twice, and would vote twice; name each bundle once")
    profiler = Profiler()
    result = compare([profiler.read(store, store.url) for store in stores.values()], arguments.max_slowdown)
    if arguments.json:
        sys.stdout.buffer.write(result.encoded())
    else:
        print_comparison(result, standard_output())
    return exit_status(result.verdict, ended_early=False)
