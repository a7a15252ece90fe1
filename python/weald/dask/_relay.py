"""Warnings from a task, for the user."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._base import RELAY


@contextmanager
def relaying(take: Callable[[str], None]) -> Iterator[None]:
    """Unlike `warnings.catch_warnings`, it leaves a worker's other threads alone."""
    token = RELAY.set(take)
    try:
        yield
    finally:
        RELAY.reset(token)


def with_warnings(function: Callable[..., Any], *arguments: Any) -> tuple[Any, list[str]]:
    messages: list[str] = []
    with relaying(messages.append):
        return function(*arguments), messages
