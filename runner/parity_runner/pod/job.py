"""Reads a Job's order, has it carried out, and reports the result to the operator."""

import os
import traceback

from parity_runner.base.errors import CouldNotRun, ParityError
from parity_runner.base.eventloop import run_until_signalled
from parity_runner.base.signals import stop_requested
from parity_runner.base.wording import printable
from parity_runner.formats.jobs import ORDER_VARIABLE, JobOrder, JobResult
from parity_runner.pod.api import ApiUnavailable, JobApi
from parity_runner.pod.redactor import pod_redactor


async def carry_out(order: JobOrder, api: JobApi) -> JobResult:
    """Imports are most of a short Job's time, so each loads only its own task."""
    if order.turn:
        from parity_runner.pod.measuring import measure_turn

        return await measure_turn(order, order.turn, api)
    if order.task == "open":
        from parity_runner.pod.opening import open_experiment

        return await open_experiment(order, api)
    from parity_runner.pod.concluding import conclude

    return await conclude(order, api)


async def _work(order: JobOrder) -> None:
    api = JobApi(order)
    async with api.client:
        try:
            report = await carry_out(order, api)
        except ParityError as error:
            # CouldNotRun is final, and what was cut short by a signal is to be tried again.
            if isinstance(error, ApiUnavailable) or stop_requested():
                raise
            report = JobResult(job=order.job, outcome="CouldNotRun", message=pod_redactor()(str(error)))
        print(printable(f"{order.task}: {report.outcome} {report.message}"))
        await api.report(report)


def main() -> int:
    try:
        run_until_signalled(_work(JobOrder.model_validate_json(os.environ[ORDER_VARIABLE])))
    except Exception as error:
        # The log's last line goes into the experiment's status, and only the pod knows the server's Secrets.
        cause = str(error) if isinstance(error, ParityError) else traceback.format_exc()
        raise CouldNotRun(pod_redactor()(cause)) from None
    return 0
