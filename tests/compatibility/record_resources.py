"""Stores a schedule's resources as the real operator leaves them in the simulated cluster: one night that has ended
and was accepted, and one that is half done. `python -m tests.compatibility.record_resources` runs it."""

import json
import shutil
import tempfile

from parity_operator.resources.kinds import CONFIG_MAP, EXPERIMENT, RUN, SCHEDULE, name_of
from parity_runner import __version__, api
from parity_runner.formats.jobs import digest_of
from testbed.compatibility import STORED
from testbed.compatibility.evidence import CURRENT
from tests.operator.test_schedules import DAY
from tests.operator.world import Nights


def real_digest():
    with tempfile.TemporaryDirectory() as scratch:
        shutil.unpack_archive(CURRENT, scratch)
        return digest_of(api.read_summary(f"{scratch}/bundle"), api.verify(f"{scratch}/bundle").manifest_sha256)


def two_nights():
    world, digest = Nights(nodes=("n1",), fleet={}), real_digest()
    # The scripted server's command is a path of this machine.
    world.schedule["spec"]["template"]["spec"]["server"]["command"] = ["llama-server"]
    world.edit()
    carry_out = world.actors._carry_out

    def with_real_digest(*arguments):
        report = carry_out(*arguments)
        return report.model_copy(update={"digest": digest}) if report and report.digest else report

    world.actors._carry_out = with_real_digest
    world.night()
    world.edit(acceptedRun=name_of(world.runs()[0]))
    world.run_until(lambda: "baseline" in world.schedule["status"])
    world.store.pass_time(DAY)
    halfway = {"step": "Measuring", "progress": "1/2"}.items()
    world.run_until(lambda: halfway <= world.store.all(EXPERIMENT)[-1].get("status", {}).items())
    return [each for kind in (SCHEDULE, RUN, EXPERIMENT, CONFIG_MAP) for each in world.store.all(kind)]


if __name__ == "__main__":
    (STORED / f"resources/{__version__}.json").write_text(json.dumps(two_nights(), indent=1) + "\n")
