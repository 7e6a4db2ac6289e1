"""The chart as Helm renders it."""

import json

from ruamel.yaml import YAML

from parity_operator.resources.kinds import Object
from testbed import tools
from testbed.images import CHECKOUT
from testbed.processes import call

CHART = CHECKOUT / "charts/fleet-parity"


def rendered(kind: str, **values: object) -> list[Object]:
    helm = tools.bin_dir("helm") / "helm"
    text = call(helm, "template", "fleet-parity", CHART, "--namespace=parity", "--values=-", stdin=json.dumps(values))
    return [each for each in YAML(typ="safe").load_all(text) if each and each["kind"] == kind]


def rules(**values: object) -> Object:
    (rule,) = rendered("PrometheusRule", prometheusRule={"enabled": True}, **values)
    return rule["spec"]
