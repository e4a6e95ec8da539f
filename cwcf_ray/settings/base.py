"""What all settings share: they are frozen, and a mistake is named in one line."""

import math
import reprlib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self, TypeAlias, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import suggestion

Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 100


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A pickle from an earlier release lacks the fields that were added since."""
        fields = type(self).model_fields.items()
        added = {
            name: field.get_default(call_default_factory=True)
            for name, field in fields
            if name not in state["__dict__"] and not field.is_required()
        }
        super().__setstate__(state | {"__dict__": state["__dict__"] | added})

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, or raise a `CwcfError` that names the first bad one."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise CwcfError(_describe(cls, error.errors()[0])) from None


def check_amount(name: str, amount: float | None) -> float | None:
    if amount is None:
        return None
    if not hasattr(amount, "__float__") or not 0 <= amount < math.inf:
        raise CwcfError(f"The {name} must be a number of at least 0, not {amount!r}.")
    return float(amount)


def _describe(model: type[BaseModel], problem: Mapping[str, Any]) -> str:
    path = [part for part in problem["loc"] if isinstance(part, str)]
    name = ".".join(path)
    if problem["type"] == "extra_forbidden":
        return f"Unknown setting {name!r}.{suggestion(path[-1], _keys_under(model, path[:-1]))}"
    if problem["type"] == "missing":
        return f"The setting {name!r} is required."
    reason = str(problem["msg"]).removeprefix("Value error, ").rstrip(".")
    if hasattr(problem["input"], "items"):
        return f"Bad {name or 'settings'}: {reason}."
    return f"Bad value {_SHORT.repr(problem['input'])} for {name}: {reason[0].lower()}{reason[1:]}."


def _keys_under(model: type[BaseModel], path: list[str]) -> list[str]:
    if not path:
        return list(model.model_fields)
    field = model.model_fields.get(path[0])
    for kind in (field.annotation, *get_args(field.annotation)) if field else ():
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            return _keys_under(kind, path[1:])
    return []


def as_list(value: Any) -> Any:
    """Lets "1,2", a lone number or an array stand for a list."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return list(value) if isinstance(value, Iterable) else [value]


def left_open(choices: type[Any]) -> Any:
    """A model with a dataclass's fields and limits, in which each is None unless it is set."""
    kinds = get_type_hints(choices, include_extras=True)
    fields: dict[str, Any] = {name: (kind | None, None) for name, kind in kinds.items()}
    return create_model(choices.__name__, __base__=Frozen, **fields)
