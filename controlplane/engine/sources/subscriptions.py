from controlplane.queue.subscriptions import look_now

__all__ = ["look_now"]
