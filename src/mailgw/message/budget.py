"""Counts costly work over a whole message, so that many parts or fields cannot multiply a limit."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Spent:
    guesses = 0  # Of a charset.
    last_guess = ""
    html_tags = 0
    html_characters = 0
    reopened_tags = 0
    matching_steps = 0
    applied_declarations = 0
    zone_rules = 0


_spent: ContextVar[Spent | None] = ContextVar("spent", default=None)


def spent() -> Spent:
    """Since the outermost `one_budget` function was called. Outside any, nothing."""
    return _spent.get() or Spent()


def one_budget(read: Callable[_P, _R]) -> Callable[_P, _R]:
    """For a function that reads any number of parts, fields or words."""

    @wraps(read)
    def counted(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        token = _spent.set(spent())
        try:
            return read(*args, **kwargs)
        finally:
            _spent.reset(token)

    return counted
