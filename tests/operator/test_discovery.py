"""The operator starts on clusters that lack some of the kinds that it knows."""

import pytest

from parity_operator.kube.api import NonJsonReply
from parity_operator.resources.kinds import CLAIM, EXPERIMENT, RUN, SCHEDULE
from parity_operator.runtime.listing import watched_kinds
from tests.operator.world import SETTINGS, finish


@pytest.mark.parametrize("ours", [[EXPERIMENT], [EXPERIMENT, RUN, SCHEDULE]])
def test_without_dra_or_the_newer_crds_it_mirrors_what_there_is(ours):
    async def api(method, path):
        if path != f"/apis/{EXPERIMENT.api_version}":
            raise NonJsonReply(404, "404 page not found")
        return {"resources": [{"name": kind.plural} for kind in ours]}

    kinds = finish(watched_kinds(api, SETTINGS))

    assert [kind for kind in kinds if kind in (EXPERIMENT, RUN, SCHEDULE, CLAIM)] == ours
