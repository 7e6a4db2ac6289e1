"""A workload's own prompts or dataset, once it has been read."""

from typing import Any

from parity_runner.base.document import Document

TOKEN_IDS = "tokenIds"
"""A column that may go by this name may hold token IDs."""

Row = dict[str, Any]


class Dataset(Document):
    source: str
    sha256: str
    rows: list[Row]
    """Only the columns that the workload asked for."""
