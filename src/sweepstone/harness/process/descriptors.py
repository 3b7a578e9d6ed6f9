"""Waiting for pipes and sockets."""

from collections.abc import Iterable
from selectors import EVENT_READ, PollSelector


def readable(descriptors: Iterable[int], timeout_s: float) -> list[int]:
    """Those with data, or at their end. `select` would refuse any that is numbered above 1,023."""
    with PollSelector() as selector:
        for descriptor in set(descriptors):
            selector.register(descriptor, EVENT_READ)
        return [key.fd for key, _ in selector.select(timeout_s)]
