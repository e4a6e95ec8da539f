"""What a policy shows of its problem. Changing it would change no decision, so that is refused."""

from typing import Any, NoReturn, TypeVar

from cwcf_ray.core.errors import CwcfError

_Value = TypeVar("_Value")


def refuse_change(*_: Any, **__: Any) -> NoReturn:
    raise CwcfError(
        "A policy's prices, columns and classes are those that it was trained for, and can't be "
        "changed. Train with the new prices; dict(policy.prices) is a copy that you can edit."
    )


class ReadOnlyDict(dict[str, _Value]):
    """A real dict, so that JSON and pandas take it. Its copies can be changed."""

    __setitem__ = __delitem__ = __ior__ = refuse_change
    clear = pop = popitem = setdefault = update = refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
