"""The origin of a resource, such as a Fleet, that gives its children one commit or chart version for each address."""

from collections.abc import Iterable

from controlplane.kinds.followed import Followed
from controlplane.store.installation import identity
from controlplane.store.origins import Origin


def key_of(followed: Followed) -> str:
    return identity().digest(followed.to_document() | {"interval": None})[:16]


def distinct(followed: Iterable[Followed | None]) -> list[Followed]:
    by_key = {(tuple(one.addresses.values()), key_of(one), one.interval): one for one in followed if one}
    return [by_key[key] for key in sorted(by_key)]


def after_edit(follows: list[Followed], origin: Origin | None) -> Origin:
    """The pins stay in force unless it names another address, or other files, which they may be too old to hold."""
    keys = sorted(set(map(key_of, follows)))
    if origin is None or origin.pins is None:
        return Origin(wanted=identity().digest(keys), pins={}, follows=follows)
    if origin.rendered and set(keys) <= set(origin.inputs.reads):
        return origin.but(
            wanted=origin.rendered, follows=follows, obstacle=origin.obstacle if origin.is_current else None
        )
    return origin.but(wanted=identity().digest([keys, origin.rendered]), follows=follows, obstacle=None)
