"""`parity operator`: puts the operator's parts together and runs them."""

import asyncio
import itertools
import logging
import os
from argparse import Namespace
from collections.abc import Sequence
from datetime import UTC, datetime

from prometheus_client import REGISTRY
from pydantic import ValidationError

from parity_operator.api import Api, ApiError, KubernetesApi, load_configuration
from parity_operator.cache import Cache
from parity_operator.health import LAST_LISTED, QUEUE_DEPTH
from parity_operator.kinds import CONFIG_MAP, EVENT, EXPERIMENT, JOB, POD, Kind
from parity_operator.listing import relist
from parity_operator.metrics import Results
from parity_operator.reconcile import Reconciler
from parity_operator.settings import VARIABLE, Settings
from parity_operator.watching import watch
from parity_operator.web import serving
from parity_operator.work import WorkQueue
from parity_runner.errors import BadInput
from parity_runner.spec.explain import dotted, problems

_SHORT_LIVED = (POD, JOB)
_LONG_LIVED = (EXPERIMENT, CONFIG_MAP)
_RELIST_SECONDS = 30
_FULL_RELIST_EVERY = 20

_log = logging.getLogger(__name__)


def command(_: Namespace) -> int:
    try:
        settings = Settings.model_validate_json(os.environ.get(VARIABLE, "{}"))
    except ValidationError as error:
        found = (f"{VARIABLE}: {dotted(path)}: {text}" for path, text in problems(error, Settings))
        raise BadInput("\n".join(found)) from None
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("kopf").setLevel(logging.WARNING)
    asyncio.run(_operate(settings))
    return 0


async def _operate(settings: Settings) -> None:
    queue = WorkQueue()
    cache = Cache(queue.add)
    QUEUE_DEPTH.set_function(queue.__len__)
    REGISTRY.register(Results(cache))
    api = KubernetesApi(await load_configuration(), timeout=20)
    reconciler = Reconciler(api, cache, settings, lambda: datetime.now(UTC))
    ready, stop = asyncio.Event(), asyncio.Event()

    async def work() -> None:
        # A watch does not say when it has caught up, and deciding on half a picture could start a second server.
        await _relist_all(api, cache, (*_LONG_LIVED, *_SHORT_LIVED), settings)
        ready.set()
        await asyncio.gather(queue.run(reconciler.reconcile), _keep_relisting(api, cache, settings))

    async with api.client, serving(settings.port, ready):
        worker = asyncio.create_task(work())
        worker.add_done_callback(lambda _: stop.set())
        try:
            await watch([*_LONG_LIVED, *_SHORT_LIVED, EVENT], cache, settings.namespace, stop)
        finally:
            worker.cancel()
            await asyncio.wait([worker])
        if not worker.cancelled():
            worker.result()


async def _keep_relisting(api: Api, cache: Cache, settings: Settings) -> None:
    for number in itertools.count(1):
        await asyncio.sleep(_RELIST_SECONDS)
        await _relist_all(api, cache, _SHORT_LIVED + (() if number % _FULL_RELIST_EVERY else _LONG_LIVED), settings)


async def _relist_all(api: Api, cache: Cache, kinds: Sequence[Kind], settings: Settings) -> None:
    for kind in kinds:
        while True:
            try:
                await relist(api, cache, kind, settings.namespace)
                break
            except ApiError as error:
                _log.warning("cannot list %s: %s", kind.plural, error)
                await asyncio.sleep(2)
    LAST_LISTED.set_to_current_time()
