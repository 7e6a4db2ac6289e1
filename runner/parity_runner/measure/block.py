"""Measures one attempt at one block, from the server's launch to the attempt's last record."""

import asyncio
import platform
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from parity_runner import __version__
from parity_runner.base.clock import timestamp
from parity_runner.base.errors import CouldNotRun, StoreUnavailable
from parity_runner.base.redaction import Redactor
from parity_runner.base.wording import listed
from parity_runner.bundle.reader import Attempt, read_attempts
from parity_runner.bundle.store import Store
from parity_runner.client.driver import Driver
from parity_runner.client.endpoint import Endpoint
from parity_runner.client.sockets import allow_sockets
from parity_runner.client.transport import TimingClient
from parity_runner.engines import ENGINES
from parity_runner.engines.config import EngineConfig
from parity_runner.formats import layout
from parity_runner.formats.records import FINISHED, AttemptEnd, Launch, Provenance, WaveRecord
from parity_runner.measure.distance import DistanceScoring
from parity_runner.measure.generated import recorded_waves, server_facts
from parity_runner.measure.inputs import inputs_for, tokenizer_probe, tokenizers_differ
from parity_runner.measure.journal import Journal
from parity_runner.measure.reruns import changed_references, fingerprints_of, rerun
from parity_runner.measure.rescoring import rescore
from parity_runner.measure.scorer import Scorer
from parity_runner.measure.server import ExitCause, RunningServer, Stopped, await_ready, check_health, log_tail
from parity_runner.measure.shrink.description import Describer
from parity_runner.measure.shrink.reduce import shrink
from parity_runner.measure.shrink.revival import Revival
from parity_runner.measure.workload_run import FailsOn, WorkloadRun
from parity_runner.model.capabilities import CacheMode
from parity_runner.model.datasets import Dataset
from parity_runner.model.fields import seconds
from parity_runner.model.output import REFUSALS, Output
from parity_runner.model.waves import Request, Wave
from parity_runner.plan import Block, ExperimentPlan, WorkloadPlan, context_of
from parity_runner.request_kinds.completion import Prompt
from parity_runner.spec.experiment import Spec

_EVICTION_CHECK_SECONDS = 5.0
_SHARE_TO_COME_BACK = 0.25
"""Of timeouts.shrink, for a server at a URL that has crashed."""


@dataclass(frozen=True)
class BlockTask:
    spec: Spec
    datasets: Mapping[str, Dataset]
    plan: ExperimentPlan
    block: Block
    attempt: int
    store: Store
    redact: Redactor
    on_progress: Callable[[int], None]
    """Told how many planned requests are done: first 0, when the server is ready."""
    series: int = 0
    api_key: str | None = None
    expected_devices: frozenset[str] = frozenset()
    """If the server has other devices than these, the attempt ends before it measures anything."""
    restart: Callable[[], Awaitable[None]] | None = None
    """Starts the server again at the same address, so that a crash can be shrunk."""
    on_suspicion: Callable[[], None] = lambda: None
    """Told when the attempt has seen what may be a Fail. Only the analysis can say whether it is."""

    @property
    def certain_plan(self) -> ExperimentPlan:
        """Without the rounds that may turn out to be needless."""
        return self.plan.ending_with(self.block) if self.spec.rounds == "Auto" else self.plan


async def measure(task: BlockTask, server: RunningServer) -> AttemptEnd:
    """Every way out but SIGKILL and a failing store leaves an end record."""
    journal = Journal(task.store, task.block, task.attempt, task.series, server, task.redact)
    try:
        allow_sockets(task.plan.width)
        url, launch = await server.launch()
        async with TimingClient(url, seconds(task.spec.timeouts.request), task.api_key) as client:
            engine = ENGINES[task.spec.server_for(task.block.arm).engine]
            attempt = _Attempt(task, server, Endpoint(client, engine), journal)
            try:
                driver = await attempt.run(launch)
            except Stopped as stopped:
                end = journal.close(stopped.exit_cause)
            else:
                end = journal.close(ExitCause("Complete", ""))
                await attempt.explain(driver)
            if task.spec.shrink and end.outcome in FINISHED:
                await attempt.shrink(crashed=end.outcome == "Crashed")
    except Stopped as stopped:
        return journal.close(stopped.exit_cause)
    except StoreUnavailable:
        raise
    except CouldNotRun as error:
        return journal.close(ExitCause("CouldNotRun", str(error)))
    except asyncio.CancelledError:
        with suppress(CouldNotRun):
            journal.close(ExitCause("Interrupted", "the runner was stopped"))
        raise
    return end


def _explained(record: WaveRecord, exit_cause: ExitCause | None) -> WaveRecord:
    return record.model_copy(update={"errors_explained_by": exit_cause.outcome}) if exit_cause else record


def _is_proven_miss(repeated: WaveRecord, *, off_by_flag: bool) -> bool:
    """That no hit was reported proves nothing of a server that never reports one."""
    reports = [repeated.cache_hits, repeated.outputs[0].cached_tokens]
    return not any(reports) and (0 in reports or repeated.cache_reset or off_by_flag)


class _Attempt:
    def __init__(self, task: BlockTask, server: RunningServer, endpoint: Endpoint, journal: Journal) -> None:
        self._task = task
        self._spec = task.spec
        self._settings = task.spec.server_for(task.block.arm)
        self._workloads = task.plan.workloads_of(task.block.stage)
        self._server = server
        self._endpoint = endpoint
        self._journal = journal
        self._accepted: set[str] = set()
        self._sender: Driver | None = None
        self._had_errors = False
        self._runs = [self._run_of(workload) for workload in self._workloads]

    async def run(self, launch: Launch) -> Driver:
        provenance = Provenance(
            **dict(launch),
            engine=self._settings.engine,
            cache_off_flag=self._endpoint.engine.cache_is_off(launch.command),
            card_readings=self._server.card_readings,
            client=f"fleet-parity {__version__} on Python {platform.python_version()}",
        )
        self._journal.provenance(provenance)
        expected, found = self._task.expected_devices, {device.id for device in launch.devices}
        if expected and found and found != expected:
            was, now = listed(sorted(expected)), listed(sorted(found))
            raise Stopped(ExitCause("DeviceChanged", f"the server got {now} in place of {was}"))
        await await_ready(self._server, self._endpoint, self._spec.timeouts.startup, self._task.redact)
        ready_at = timestamp()
        self._task.on_progress(0)

        identity = await self._endpoint.engine.identify(self._endpoint.ask, self._settings.model)
        model = self._settings.model or identity.model
        driver, tokenizer = await self._driver(model)
        config = await driver.read_config(launch)
        await self._isolate_cache(driver, provenance.cache_off_flag, config.cache_block)
        await self._introduce(driver, config)
        learned = {
            "engine_version": identity.version,
            "engine_build": identity.build,
            "model": model,
            "models": driver.models,
            "prefix_cache": driver.cache_mode,
            "engine_config": config,
            "ready_at": ready_at,
            **tokenizer,
        }
        # Not sooner, since some engines load their model only for the first request.
        provenance = await self._with_reading(provenance.model_copy(update=learned), "ready")
        self._journal.provenance(provenance)

        self._sender, done = driver, 0
        for run in self._runs:
            for number, wave in enumerate(run.waves()):
                allow_sockets(wave.width)
                if run.note(await self._send(driver, run.planned, wave, number)):
                    self._journal.flush()
                if run.may_have_failed:
                    self._task.on_suspicion()
                done += len(wave.requests)
                self._task.on_progress(done)
            if run.planned.candidates and self._endpoint.engine.scoring_path:
                await self._score(driver, run.planned)
            if run is self._runs[-1] and provenance.card_readings:
                self._journal.provenance(await self._with_reading(provenance, "end"))
            # After the last one every record is in, so only the server's own death can still change the attempt.
            if (exit_cause := await self._check_health()) and (
                exit_cause.outcome == "Crashed" or run is not self._runs[-1]
            ):
                raise Stopped(exit_cause)
        return driver

    async def _with_reading(self, provenance: Provenance, moment: Literal["ready", "end"]) -> Provenance:
        if (so_far := provenance.card_readings) is None:
            return provenance
        readings = so_far.model_copy(update={moment: await self._server.read_cards()})
        return provenance.model_copy(update={"card_readings": readings})

    def _run_of(self, planned: WorkloadPlan) -> WorkloadRun:
        (workload,) = (each for each in self._spec.workloads if each.name == planned.name)
        context = context_of(self._spec, workload, self._task.datasets.get(workload.name))
        gates = self._spec.gates
        fails_on: FailsOn = "nothing"
        if self._spec.arm(self._task.block.arm).expect == "Exact":
            fails_on = "errors" if gates.allow_rounding or gates.no_worse else "anything"
        return WorkloadRun(planned, partial(workload.kind.choose_waves, context), fails_on)

    async def _introduce(self, driver: Driver, config: EngineConfig) -> None:
        """For the workloads whose requests name their own models, and those that make them up."""
        if not any(each.compares_whole_replies for each in self._workloads):
            return
        models = await self._endpoint.engine.models(self._endpoint.get)
        driver.models = tuple(models)
        if self._settings.model:
            # Another model is no part of the one that was asked for.
            models = {name: parent for name, parent in models.items() if parent in ("", self._settings.model)}
        for run in (each for each in self._runs if each.planned.is_generated):
            history, earlier = run.history, [a for a in self._attempts() if a.claim != self._journal.claim]
            history.server = await server_facts(self._endpoint, config, driver.model, models, exact=self._spec.exact)
            history.recorded = recorded_waves(earlier, run.planned.name, self._task.block.index, history.spent)

    def _attempts(self) -> list[Attempt]:
        """Those of this series, with all that the present one has recorded."""
        self._journal.flush()
        return [each for each in read_attempts(self._task.store) if each.claim.series == self._task.series]

    async def _score(self, driver: Driver, workload: WorkloadPlan) -> None:
        task, baseline = self._task, self._spec.arm_names[0]
        dataset = task.datasets.get(workload.name)
        later = (each.arm for each in task.certain_plan.after(task.block) if each.stage == task.block.stage)
        will_be_scored = (
            baseline in later
            and ENGINES[self._spec.server_for(baseline).engine].scoring_path
            and not (dataset and dataset.reference)
        )
        await DistanceScoring(
            workload,
            dataset,
            task.block,
            baseline,
            self._attempts(),
            self._endpoint.engine.scoring_path == "prefill" or not will_be_scored,
            Scorer(self._endpoint, driver),
            partial(self._send, driver, workload),
        ).run()

    async def explain(self, driver: Driver) -> None:
        """Uses the server a little longer, to explain what was found."""
        task, own = self._task, fingerprints_of(self._runs)
        changed = changed_references(task.store, own)
        if changed:
            task.on_suspicion()
        self._journal.put(layout.FINGERPRINTS, own.encoded())
        records: list[WaveRecord] = []
        # Under gates.allowRounding the verdict rests on them.
        is_gate = self._spec.gates.allow_rounding
        with suppress(TimeoutError):
            async with asyncio.timeout(None if is_gate else seconds(self._spec.timeouts.explain)):
                async for record in rerun(driver, self._runs, changed):
                    records.append(record)
                has_differences = changed or any(run.history.mismatched for run in self._runs)
                if self._endpoint.engine.scoring_path and (is_gate or has_differences):
                    async for record in self._rescore(driver, is_gate=is_gate):
                        records.append(record)
        self._journal.reruns(records)

    def _rescore(self, driver: Driver, *, is_gate: bool) -> AsyncIterator[WaveRecord]:
        own_attempts = [each for each in self._attempts() if each.claim.arm == self._task.block.arm]
        # Without the gate, whole replies are kept without what it takes to score them.
        scored = [run.as_run for run in self._runs if is_gate or not run.planned.compares_whole_replies]
        return rescore(driver, Scorer(self._endpoint, driver), scored, own_attempts)

    async def shrink(self, *, crashed: bool) -> None:
        task, timeouts = self._task, self._spec.timeouts
        if self._sender and (crashed or self._had_errors or any(each.may_have_failed for each in self._runs)):
            wait = _SHARE_TO_COME_BACK * seconds(timeouts.shrink) if self._settings.url else 0
            await shrink(
                self._spec,
                task.certain_plan,
                task.store,
                Describer(self._sender, self._journal.claim, task.redact),
                Revival(self._server, self._endpoint, timeouts.unhealthy, task.restart, wait, is_dead=crashed),
                lambda result: self._journal.put(layout.SHRINK, result.encoded()),
            )

    async def _check_health(self, outputs: Sequence[Output] = ()) -> ExitCause | None:
        timeout, attached = self._spec.timeouts.unhealthy, bool(self._settings.url)
        exit_cause = await check_health(self._server, self._endpoint, timeout, outputs, attached=attached)
        if exit_cause and exit_cause.outcome == "Crashed":
            return replace(exit_cause, message=exit_cause.message + log_tail(self._server, self._task.redact))
        return exit_cause

    async def _eviction(self) -> ExitCause | None:
        """A quick look at whether something outside is ending the server. Only that voids its errors."""
        with suppress(TimeoutError):
            exit_cause = await asyncio.wait_for(self._server.exit_cause(), _EVICTION_CHECK_SECONDS)
            return exit_cause if exit_cause and exit_cause.outcome == "Interrupted" else None
        return ExitCause("Interrupted", "nothing is known of the server")

    async def _driver(self, model: str | None) -> tuple[Driver, dict[str, object]]:
        """With what the provenance says of the tokenizer. A distance that it does not fit is not run."""
        task = self._task
        try:
            probe = await tokenizer_probe(task.plan, self._endpoint, model)
            inputs, differs = await inputs_for(
                self._spec, task.plan, task.block.arm, task.store, self._endpoint, model, probe
            )
        except CouldNotRun:
            if exit_cause := await self._check_health():
                raise Stopped(exit_cause) from None
            raise
        references = {name: each.reference for name, each in task.datasets.items() if each.reference}
        unfit = tuple(
            each.name
            for each in self._workloads
            if (
                tokenizers_differ(references[each.name].tokenizer_probe, probe)
                if each.name in references
                else each.candidates and differs
            )
        )
        self._workloads = [each for each in self._workloads if each.name not in unfit]
        self._runs = [run for run in self._runs if run.planned.name not in unfit]
        driver = Driver(self._endpoint, inputs, model, self._spec.seed, self._spec.exact, task.redact)
        return driver, {"tokenizer_probe": probe, "other_tokenizer": unfit}

    async def _isolate_cache(self, driver: Driver, off_by_flag: bool, cache_block: int | None) -> None:
        """Choose the first mode in which sending the longest prompt twice provably hits no cache."""
        asked = self._settings.prefix_cache
        modes = self._endpoint.engine.cache_modes if asked == "Auto" else (asked,)
        longest = self._longest_warm_up()
        # Where nothing can be proven, a salt is the best guess; analysis then says that it is unproven.
        fallback: CacheMode = "Salt" if "Salt" in modes else modes[0]
        if longest is None:
            can_reset = "Salt" not in modes and "Reset" in modes and not off_by_flag
            needs_one = any(each.compares_whole_replies for each in self._workloads)
            driver.cache_mode = "Reset" if can_reset and needs_one and await driver.reset_cache() else fallback
            return
        length, workload, request = longest
        if not off_by_flag and 0 < length <= (cache_block or 0):
            # So short a prompt cannot hit, which does not show that the cache is off.
            modes = tuple(mode for mode in modes if mode != "Disabled") or modes
        probe = Wave("probe", (replace(request, key=f"{workload.name}/probe", output_tokens=1),))
        for mode in modes if len(modes) > 1 else ():
            driver.cache_mode = mode
            await self._send(driver, workload, probe)
            if _is_proven_miss(await self._send(driver, workload, probe), off_by_flag=off_by_flag):
                return
        driver.cache_mode = fallback

    def _longest_warm_up(self) -> tuple[int, WorkloadPlan, Request] | None:
        """Of those with a plain prompt, with its length in tokens."""
        lone = ((each, wave.requests[0]) for each in self._workloads for wave in each.waves if wave.role == "warmup")
        prompts = (
            (each.input.tokens or 0, workload, each) for workload, each in lone if isinstance(each.input, Prompt)
        )
        return max(prompts, key=lambda entry: entry[0], default=None)

    async def _send(self, driver: Driver, workload: WorkloadPlan, wave: Wave, number: int | None = None) -> WaveRecord:
        record = exit_cause = None
        is_load = bool(wave.cell) and not (workload.is_generated and wave.is_lone)
        if is_load:
            # The load may hang until the runner is killed, and another start may contradict the references.
            self._journal.flush()
        try:
            record = await driver.send(workload, wave, number)
            if any(output.error for output in record.outputs):
                # An unhealthy server is given time to recover, and the runner may be killed meanwhile.
                self._journal.draft(_explained(record, await self._eviction()))
                self._had_errors |= bool(record.failures())
                exit_cause = await self._check_health(record.outputs) or await self._refusal(driver, workload, record)
        except asyncio.CancelledError:
            if record := record or driver.unfinished:
                with suppress(CouldNotRun):
                    self._journal.add(_explained(record, await self._eviction()))
            raise
        if exit_cause:
            self._journal.add(_explained(record, exit_cause))
            raise Stopped(exit_cause)
        self._accepted.update(() if workload.is_generated else (o.request for o in record.outputs if not o.error))
        self._journal.add(record, at_once=is_load)
        return record

    async def _refusal(self, driver: Driver, workload: WorkloadPlan, record: WaveRecord) -> ExitCause | None:
        """A lone request that the server has never accepted and calls invalid is a fault of the spec.

        One that was built from the server's own reply is not, unless it is also refused without that reply.
        """
        output = record.outputs[0]
        if len(record.outputs) > 1 or output.status not in REFUSALS or output.request in self._accepted:
            return None
        request = next(each for each in record.requests if each.key == output.request)
        if record.role == "scoring" or request.optional:
            return None
        if not (follow_up := request.follow_up):
            return ExitCause("CouldNotRun", f"the server refused the lone request {output.request}: {output.error}")
        source = next(each for wave in workload.waves for each in wave.requests if each.key == follow_up.source)
        if stand_in := follow_up.stand_in(driver.payload_of(request), source):
            probe = replace(request, key=f"{request.key}/probe", input=stand_in, check=None, follow_up=None)
            try:
                await self._send(driver, workload, Wave("probe", (probe,)))
            except Stopped as stopped:
                return stopped.exit_cause
        return None
