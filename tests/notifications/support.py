from controlplane.administration import notifiers
from controlplane.notifications import delivering
from reconcilers.testing.harness import TESTER
from tests.support.objects import bundle, config_map

FLAWED = config_map("settings") | {"data": {"not a key": "1"}}


def add(url, name="ops", author=TESTER, **spec):
    """Returns its signing key, if it gets one."""
    return notifiers.add(author, {"metadata": {"name": name}, "spec": {"url": url, **spec}})[1]


def deliver():
    for thread in delivering.start_due():
        thread.join()


def ship(harness, version="1", **options):
    resource = harness.until_ready(
        harness.apply(bundle(config_map(options.get("name", "settings"), v=version), **options))
    )
    deliver()
    return resource


def stall(harness, **options):
    resource = harness.apply(bundle(FLAWED, **options))
    harness.until(lambda: harness.condition(resource, "Stalled").get("status") == "True")
    deliver()
    return resource
