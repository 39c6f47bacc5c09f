"""Likelihoods, priors and stages are components: built from `{type: NAME, ARGUMENT: ...}`, and saved so."""

import difflib
import functools
import inspect
import json
import pkgutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ConfigDict, ValidationError, validate_call

from priorlab.core.errors import PriorlabError, SettingError
from priorlab.core.registry import BUILT_IN

Spec = dict[str, Any]
C = TypeVar("C", bound="Component")


class Component:
    """Checks a subclass's arguments against their annotations, and remembers them."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls):
            cls.__init__ = _checked(cls.__init__)  # type: ignore[method-assign]

    def spec(self) -> Spec:
        """What `build` needs to make this component again."""
        path = f"{type(self).__module__}:{type(self).__qualname__}"
        if "<locals>" in path:
            raise PriorlabError(f"define {type(self).__name__} at a module's top level, so that it can load")
        name = next((name for name, known in BUILT_IN.items() if known == path), path)
        arguments = {**vars(self).get("_arguments", {}), **vars(self).get("_pinned", {})}
        return json.loads(json.dumps({"type": name, **arguments}, default=_plain))

    def pin(self, **arguments: Any) -> None:
        """Record what an argument came to mean, such as a model's revision, so that a saved run keeps it."""
        vars(self)["_pinned"] = {**vars(self).get("_pinned", {}), **arguments}


def build(spec: Any, kind: type[C]) -> C:
    """The component that a spec, or a bare type name, describes. A component passes through."""
    if isinstance(spec, kind):
        return spec
    arguments = as_spec(spec)
    return _find_class(str(arguments.pop("type", "")), kind)(**arguments)


def as_spec(value: Any) -> Spec:
    if isinstance(value, Component):
        return value.spec()
    if isinstance(value, str):
        return {"type": value}
    if not isinstance(value, dict):
        raise SettingError((), f"expected a type's name or a mapping, not {value!r}")
    return dict(value)


def setting_error(error: ValidationError, known: Callable[[tuple[str, ...]], Iterable[str]]) -> SettingError:
    """Pydantic's first complaint in our words. `known` lists the keys allowed under a path."""
    first = error.errors()[0]
    key = tuple(map(str, first["loc"]))
    if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return SettingError(key, "unknown key" + suggestion(key[-1], known(key[:-1])))
    if first["type"].startswith("missing"):
        return SettingError(key, "is required")
    return SettingError(key, f"{first['msg'].removeprefix('Value error, ')} (got {first['input']!r:.80})")


def suggestion(word: str, choices: Iterable[str]) -> str:
    choices = sorted(choices)
    close = difflib.get_close_matches(word, choices, 1)
    return f"; did you mean '{close[0]}'?" if close else f"; the choices are: {', '.join(choices) or 'none'}"


def _find_class(name: str, kind: type[C]) -> type[C]:
    role = kind.__name__.lower()
    if name not in BUILT_IN and ":" not in name:
        choices = [key for key, path in BUILT_IN.items() if path.split(".")[1] == kind.__module__.split(".")[1]]
        raise SettingError((), f"unknown {role} '{name}' (your own is MODULE:CLASS){suggestion(name, choices)}")
    try:
        found = pkgutil.resolve_name(BUILT_IN.get(name, name))
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingError((), f"cannot import '{name}': {error}" + "; leave out .py" * (".py:" in name)) from None
    if not (isinstance(found, type) and issubclass(found, kind)):
        raise SettingError((), f"'{name}' is not a {role}")
    return found


def _checked(init: Callable[..., None]) -> Callable[..., None]:
    signature = inspect.signature(init)

    @functools.wraps(init)
    def remember(self: Component, *args: Any, **kwargs: Any) -> None:
        bound = signature.bind(self, *args, **kwargs)
        bound.apply_defaults()
        arguments: dict[str, Any] = {}
        for name, value in list(bound.arguments.items())[1:]:
            is_rest = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            arguments.update(value if is_rest else {name: value})
        init(self, *args, **kwargs)
        vars(self)["_arguments"] = arguments  # last, so that a subclass's replace its parent's

    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, coerce_numbers_to_str=True)
    validated = validate_call(config=config)(remember)

    @functools.wraps(init)
    def checked(self: Component, *args: Any, **kwargs: Any) -> None:
        try:
            validated(self, *args, **kwargs)
        except ValidationError as error:
            raise setting_error(error, lambda _: list(signature.parameters)[1:]) from None

    return checked


def _plain(value: Any) -> Any:
    if isinstance(value, Component):
        return value.spec()
    if isinstance(value, Path):
        return str(value.resolve())
    raise PriorlabError(f"a component's arguments are saved as JSON, which cannot hold {value!r:.80}")
