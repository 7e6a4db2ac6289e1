"""Where each file of a bundle lies."""

import re

from parity_runner.plan import Block

HEADER = "experiment.json"
ENDING = "ending.json"
SUMMARY = "summary.json"
REPORT = "report.html"
SUMS = "SHA256SUMS"
MANIFEST = "manifest.json"

CLAIM = "claim.json"
PROVENANCE = "provenance.json"
LOG = "server.log"
END = "end.json"

CLAIM_PATH = re.compile(rf"(blocks/[^/]+/attempt-\d+)/{re.escape(CLAIM)}")
RECORDS_PATH = re.compile(r"(blocks/[^/]+/attempt-\d+)/records-(\d+)\.jsonl")


def inputs(arm: str) -> str:
    return f"inputs/{arm}.json"


def attempt(block: Block, number: int) -> str:
    return f"blocks/{block.index:03}-{block.arm}/attempt-{number}"


def records(number: int) -> str:
    return f"records-{number:05}.jsonl"
