"""Which fault strikes which experiment where, and how that must end."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Ending:
    phase: str
    verdict: str
    reasons: tuple[str, ...]
    struck: tuple[str, ...] = ()
    """The outcomes of the attempts that were not Complete, apart from those that found another device."""


UNDISTURBED = Ending("Completed", "Pass", ())
REPEATED = Ending("Completed", "Pass", (), ("Interrupted",))
CRASHED = Ending("Completed", "Fail", ("ServerCrashed",), ("Crashed",))
NEVER_READY = Ending("Errored", "Inconclusive", ("Incomplete",), ("CouldNotRun",))
CUT_SHORT = Ending("Errored", "Inconclusive", ("Incomplete",), ("Interrupted",))
ENDED_EARLY = Ending("Errored", "Inconclusive", ("Incomplete",))
GONE = Ending("deleted", "-", ())


@dataclass(frozen=True)
class Case:
    fault: str
    point: str
    allocation: str
    sound: Ending
    """How it must end if the server is sound."""
    mismatch: bool = False
    """Plant a mismatch in one start alone: ahead of the wave in which it is held, or in the first if it is loading."""
    quick: bool = False
    owner: str = "experiment"
    """Or schedule or search, one of whose experiments is struck."""

    @property
    def expected(self):
        return replace(self.sound, verdict="Fail", reasons=("BatchDependent",)) if self.mismatch else self.sound


CASES = [
    Case("server-deleted", "starting", "DRA", REPEATED),
    Case("server-deleted", "loading", "PerPod", REPEATED),
    Case("server-deleted", "wave", "PerPod", REPEATED, mismatch=True),
    Case("server-deleted", "wave", "DRA", REPEATED),
    Case("server-deleted", "wave", "Hold", REPEATED),
    Case("server-deleted", "between", "Hold", REPEATED),
    Case("server-evicted", "loading", "Hold", REPEATED),
    Case("server-evicted", "wave", "PerPod", REPEATED, quick=True),
    Case("server-evicted", "wave", "Hold", REPEATED, mismatch=True),
    Case("server-evicted", "wave", "Hold", REPEATED, mismatch=True, owner="schedule"),
    Case("server-evicted", "wave", "DRA", REPEATED, mismatch=True, owner="search"),
    Case("server-preempted", "wave", "Hold", REPEATED),
    Case("server-preempted", "wave", "DRA", REPEATED, mismatch=True),
    Case("server-preempted", "wave", "PerPod", REPEATED, mismatch=True, owner="schedule"),
    Case("key-revoked", "wave", "PerPod", ENDED_EARLY),
    Case("key-revoked", "wave", "Hold", ENDED_EARLY, mismatch=True),
    Case("key-revoked", "wave", "PerPod", ENDED_EARLY, mismatch=True, owner="schedule"),
    Case("server-killed", "loading", "PerPod", NEVER_READY),
    Case("server-killed", "wave", "Hold", CRASHED),
    Case("server-killed", "wave", "DRA", CRASHED, quick=True),
    Case("runner-killed", "loading", "DRA", REPEATED),
    Case("runner-killed", "wave", "PerPod", REPEATED),
    Case("runner-killed", "wave", "Hold", REPEATED, mismatch=True, quick=True),
    Case("runner-killed", "sealing", "PerPod", UNDISTURBED),
    Case("runner-deleted", "wave", "DRA", REPEATED, mismatch=True),
    Case("holder-deleted", "wave", "DRA", UNDISTURBED),
    Case("holder-deleted", "between", "DRA", UNDISTURBED),
    Case("experiment-deleted", "starting", "Hold", GONE),
    Case("experiment-deleted", "wave", "DRA", GONE, quick=True),
    Case("experiment-deleted", "sealing", "PerPod", GONE),
    Case("operator-killed", "starting", "PerPod", UNDISTURBED),
    Case("operator-killed", "wave", "Hold", UNDISTURBED, mismatch=True),
    Case("operator-killed", "between", "DRA", UNDISTURBED),
    Case("operator-killed", "sealing", "PerPod", UNDISTURBED),
    Case("operator-killed", "wave", "DRA", UNDISTURBED, owner="schedule"),
    Case("operator-killed", "wave", "DRA", UNDISTURBED, mismatch=True, owner="search"),
    Case("leader-killed", "loading", "PerPod", UNDISTURBED),
    Case("leader-killed", "wave", "DRA", UNDISTURBED),
    Case("leader-killed", "between", "Hold", UNDISTURBED),
    Case("apiserver-restarted", "starting", "DRA", UNDISTURBED),
    Case("apiserver-restarted", "wave", "Hold", UNDISTURBED),
    Case("apiserver-restarted", "between", "PerPod", UNDISTURBED),
    Case("apiserver-restarted", "sealing", "PerPod", UNDISTURBED),
    Case("minio-down", "loading", "Hold", UNDISTURBED),
    Case("minio-down", "wave", "PerPod", UNDISTURBED, mismatch=True, quick=True),
    Case("minio-down", "between", "DRA", UNDISTURBED),
    Case("minio-down", "sealing", "PerPod", UNDISTURBED),
    # A kubelet that starts rejects a pod in which a container with a device has finished, as Hold's first has.
    Case("kubelet-restarted", "loading", "Hold", REPEATED),
    Case("kubelet-restarted", "wave", "Hold", REPEATED),
    Case("kubelet-restarted", "wave", "Hold", REPEATED, mismatch=True),
    Case("kubelet-restarted", "between", "Hold", REPEATED),
    Case("kubelet-restarted", "wave", "DRA", UNDISTURBED),
    Case("kubelet-restarted", "wave", "PerPod", UNDISTURBED),
    Case("node-drained", "wave", "Hold", REPEATED),
    Case("node-drained", "wave", "DRA", REPEATED, mismatch=True),
    Case("node-drained", "wave", "PerPod", REPEATED, mismatch=True, owner="schedule"),
    Case("node-drained", "wave", "PerPod", REPEATED, mismatch=True, owner="search"),
    Case("uninstalled", "between", "DRA", ENDED_EARLY),
    Case("uninstalled", "between", "Hold", CUT_SHORT),
    Case("uninstalled", "wave", "Hold", UNDISTURBED, mismatch=True),
    Case("uninstalled", "wave", "DRA", UNDISTURBED, mismatch=True, owner="schedule"),
    Case("minio-stays-down", "wave", "Hold", CUT_SHORT),
    Case("minio-stays-down", "wave", "DRA", CUT_SHORT, mismatch=True),
    Case("minio-stays-down", "wave", "PerPod", CUT_SHORT, mismatch=True, owner="schedule"),
    Case("minio-stays-down", "wave", "PerPod", CUT_SHORT, mismatch=True, owner="search"),
    Case("apiserver-stays-down", "loading", "PerPod", NEVER_READY),
    Case("apiserver-stays-down", "loading", "Hold", NEVER_READY, mismatch=True),
    Case("apiserver-stays-down", "loading", "PerPod", NEVER_READY, mismatch=True, owner="schedule"),
    Case("apiserver-stays-down", "wave", "DRA", UNDISTURBED, mismatch=True),
    # These come last, since the node does not come back.
    Case("node-lost", "loading", "PerPod", CUT_SHORT),
    Case("node-lost", "wave", "Hold", CUT_SHORT, mismatch=True),
    Case("node-lost", "wave", "DRA", CUT_SHORT),
    Case("node-lost", "wave", "PerPod", CUT_SHORT, mismatch=True, owner="schedule"),
    Case("node-lost", "between", "PerPod", CUT_SHORT),
    Case("node-lost", "sealing", "PerPod", UNDISTURBED),
]
