def tick(harness, seconds=5):
    """The pods start or fail, and the next read of them comes."""
    harness.cluster.start_pods()
    harness.advance(seconds)
    harness.settle()


def until_said(harness, app, *words):
    def said():
        tick(harness)
        message = harness.condition(app)["message"]
        return all(one in message for one in words) and message

    try:
        return harness.until(said, 20)
    except AssertionError:
        raise AssertionError(f"{words} not in {harness.condition(app)}") from None


def reads(proxy, plural):
    return [one for one in proxy.requests if f"/{plural}?" in one.path and "/namespaces/" in one.path]
