"""Keeps the pod's secrets out of what a Job says and stores."""

import os

from parity_runner.base.redaction import Redactor, secrets_by_name, secrets_in_spec
from parity_runner.formats.jobs import (
    REDACT_PREFIX,
)


def pod_redactor(spec: object = None) -> Redactor:
    given = [value for name, value in os.environ.items() if name.startswith(REDACT_PREFIX)]
    return Redactor([*given, *secrets_by_name(os.environ), *secrets_in_spec(spec)])
