"""Delivery on the whole product."""

import time

from standardwebhooks import Webhook

from tests.notifications.support import FLAWED
from tests.support.objects import bundle, config_map
from tests.support.receivers import Receiver
from tests.support.stack import polled

PATH = "/clusters/sandbox/apis/controlplane.internal/v1/namespaces/default/bundles/told"


def test_a_receiver_that_was_down_for_a_minute_gets_each_message_though_the_worker_died(stack):
    with Receiver() as receiver:
        receiver.stop()
        back_at = time.monotonic() + 60
        key = stack.call("POST", "/notifiers", json={"metadata": {"name": "ops"}, "spec": {"url": receiver.url}})[
            "secret"
        ]
        for objects, state in [([config_map("told")], "Ready"), ([FLAWED], "Stalled"), ([config_map("told")], "Ready")]:
            stack.call("POST", "/clusters/sandbox/apply", json=bundle(*objects, name="told"))
            polled(lambda state=state: stack.call("GET", f"{PATH.removesuffix('/told')}?state={state}")["items"])
        polled(lambda: stack.call("GET", "/notifiers/ops")["status"]["pending"] == 3)
        stack.kill("worker")
        time.sleep(max(back_at - time.monotonic(), 0))
        receiver.start()
        polled(lambda: stack.call("GET", "/notifiers/ops")["status"]["pending"] == 0)
        stack.call("DELETE", "/notifiers/ops")
    assert receiver.told() == [("deployed", "told"), ("stalled", "told"), ("recovered", "told")]
    assert all(Webhook(key).verify(request.body, request.headers) for request in receiver.taken)
