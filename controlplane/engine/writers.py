"""The three ways in which a pass can act: for real, as a dry run, or not at all. One is chosen for each pass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from controlplane.clusters.models import Cluster
from controlplane.documents.values import Object
from controlplane.kinds.signals import Stall
from controlplane.queue.leases import Lease
from controlplane.store.delegation import author_for
from controlplane.store.models import Resource
from controlplane.store.writes import Changes, changes

T = TypeVar("T")


class Withheld(Exception):
    """A pause keeps a write back. The text follows the object's name."""

    def __init__(self, why: str, is_about_state: bool = False, drift: Object | None = None) -> None:
        super().__init__(why)
        # Whether it says how a child of ours stands, not what is yet to be done with an object.
        self.is_about_state = is_about_state
        self.drift = drift


class Writer(ABC):
    # Whether the server checks its writes and discards them.
    is_dry_run = False
    # Whether it stops for what takes time: ill health, a deletion under way, a confirmation, a rival.
    waits = True
    # Whether what a watch last saw may stand in for a read.
    trusts_observed = False
    # Whether a new object is created without first asking if it exists.
    creates_blindly = False

    def permit(self, why: str, is_about_state: bool = False, drift: Object | None = None) -> None:  # noqa: B027
        """Called before the first write to an object, with the reason for it."""

    def admit(self, other: Cluster) -> None:  # noqa: B027
        """Called before another cluster than the resource's own is used."""

    def fence(self, is_removal: bool = False) -> None:  # noqa: B027
        """Called just before each write."""

    def begin(self, *subjects: object) -> None:  # noqa: B027
        """Say what the pass does next, in case that takes long."""

    def explain(self, work: Callable[[], Iterable[T]]) -> Sequence[T]:
        """Work whose result only a plan shows."""
        return ()

    def sees(self, live: Object, secret_paths: Sequence[str]) -> Object:
        """What the pass gets of an object that was read from a cluster."""
        return live

    def reason_not_to_try(self, manifest: Object, live: Object | None = None, is_adoption: bool = False) -> str:
        """Why a plan must neither compare the two nor send the manifest, if so."""
        return ""

    @abstractmethod
    def for_real(self, work: Callable[[Lease], T], otherwise: T) -> T:
        """Work that leaves something in the database, or builds on an earlier write."""

    @contextmanager
    def saving(self, owner: Resource, is_removal: bool = False) -> Iterator[Changes]:
        """The write path, for children that are resources. The fence comes last, as locks are taken in that order."""
        with changes(author_for(owner), message=f"For {owner}", dry_run=self.is_dry_run) as batch:
            yield batch
            batch.finish(also_lock={owner.pk})
            self.fence(is_removal)


class LiveWriter(Writer):
    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self.trusts_observed = not lease.is_deep
        # After a failure we look first, so that a standing conflict costs no write. A resync hardly ever creates.
        self.creates_blindly = not (lease.failures or lease.is_resync)

    def admit(self, other: Cluster) -> None:
        if other.paused:
            raise Stall(f"the cluster {other.name} is paused: {other.paused}", "ClusterPaused")

    def fence(self, is_removal: bool = False) -> None:
        if is_removal:
            self._lease.permit_removal()
        else:
            self._lease.permit_write()

    def begin(self, *subjects: object) -> None:
        self._lease.activity.begin(*subjects)

    def for_real(self, work: Callable[[Lease], T], otherwise: T) -> T:
        return work(self._lease)


class PausedWriter(LiveWriter):
    """It keeps the inventory up to date, and writes to no child."""

    def __init__(self, lease: Lease) -> None:
        super().__init__(lease)
        self.creates_blindly = False

    def permit(self, why: str, is_about_state: bool = False, drift: Object | None = None) -> None:
        raise Withheld(why, is_about_state, drift)

    def fence(self, is_removal: bool = False) -> None:
        raise Withheld("is yet to be written")


class DryRunWriter(Writer):
    """For a plan, which shows all that is to come, were nothing paused."""

    is_dry_run = True
    waits = False

    def __init__(self, creates_blindly: bool = False) -> None:
        self.creates_blindly = creates_blindly

    def explain(self, work: Callable[[], Iterable[T]]) -> Sequence[T]:
        return list(work())

    def for_real(self, work: Callable[[Lease], T], otherwise: T) -> T:
        return otherwise
