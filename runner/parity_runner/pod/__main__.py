"""A Job's entry point. It exits 0 whenever it could report, whatever it found: the operator owns retries."""

import os
import sys

from parity_runner.base.errors import ParityError
from parity_runner.base.eventloop import run_until_signalled
from parity_runner.base.wording import printable
from parity_runner.formats.jobs import ORDER_VARIABLE, JobOrder, JobResult
from parity_runner.model.verdict import Exit
from parity_runner.pod.api import ApiUnavailable, JobApi
from parity_runner.pod.tasks import carry_out, pod_redactor


async def _work(order: JobOrder) -> None:
    api = JobApi(order)
    async with api.client:
        try:
            report = await carry_out(order, api)
        except ApiUnavailable:
            raise
        except ParityError as error:
            report = JobResult(job=order.job, outcome="CouldNotRun", message=pod_redactor()(str(error)))
        print(printable(f"{order.task}: {report.outcome} {report.message}"))
        await api.report(report)


def main() -> int:
    try:
        run_until_signalled(_work(JobOrder.model_validate_json(os.environ[ORDER_VARIABLE])))
    except (ApiUnavailable, KeyboardInterrupt) as error:
        print(str(error) or "the runner was stopped", file=sys.stderr)
        return Exit.COULD_NOT_RUN
    return 0


sys.exit(main())
