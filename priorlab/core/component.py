"""What lies behind a seam is a component: it is built from `{type: NAME, ARGUMENT: ...}`, and saved so."""

import difflib
import functools
import inspect
import json
import pkgutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import ConfigDict, ValidationError, validate_call

from priorlab.core.console import log
from priorlab.core.errors import PriorlabError, SettingError
from priorlab.core.registry import BUILT_IN

Spec = dict[str, Any]
C = TypeVar("C", bound="Component")


class Component:
    """Checks a subclass's arguments against their annotations, and remembers them."""

    _seam: ClassVar[str]  # its section of `BUILT_IN`
    _only_if_set: ClassVar[tuple[str, ...]] = ()  # arguments that change no result, and so no fingerprint

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls):
            cls.__init__ = _checked(cls.__init__)  # type: ignore[method-assign]

    def spec(self) -> Spec:
        """What `build` needs to make this component again."""
        name = built_in_name(self) or import_path(type(self))
        arguments = {**vars(self).get("_arguments", {}), **vars(self).get("_pinned", {})}
        arguments = {key: value for key, value in arguments.items() if value or key not in self._only_if_set}
        return json.loads(json.dumps({"type": name, **arguments}, default=_plain))

    def pin(self, **arguments: Any) -> None:
        """Record what an argument came to mean, such as a model's revision, so that a saved run keeps it."""
        vars(self)["_pinned"] = {**vars(self).get("_pinned", {}), **arguments}


def import_path(named: Any) -> str:
    """`module:name`, of a class or a function."""
    return f"{named.__module__}:{named.__qualname__}"


def built_in_name(component: Component) -> str | None:
    """None for a class of the user's own."""
    names = {path: name for name, path in BUILT_IN[component._seam].items()}
    return names.get(import_path(type(component)))


def require_importable(component: Component) -> None:
    if "<locals>" in type(component).__qualname__:
        raise PriorlabError(f"define {type(component).__name__} at a module's top level, so that it can load")
    if type(component).__module__ == "__main__":
        log.warning(
            f"{type(component).__name__} is defined in the running script, so no command and no other script can load "
            "what is saved with it; define it in a module of its own"
        )


def import_named(path: str) -> Any:
    """What `module:name` stands for."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        reason = f"cannot import '{path}': {error}"
        if isinstance(error, ModuleNotFoundError) and error.name and path.startswith(error.name) and ".py:" not in path:
            file = f"{path.partition(':')[0].replace('.', '/')}.py"
            reason += f". Its code is not saved with it: copy {file} into the working directory, or onto PYTHONPATH"
    if ".py:" in path:
        reason += "; leave out .py"
    if "<locals>" in path or "<lambda>" in path:
        reason += "; define it at a module's top level"
    elif path.startswith("__main__:"):
        reason += "; move it from that script to a module, and write the module's name for __main__ in the run's JSON"
    elif path.endswith(")"):
        reason += "; it was an object, so pass it again as loss="
    raise SettingError((), reason)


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
    require_instance(value)
    if not isinstance(value, dict):
        raise SettingError((), f"expected a type's name, a mapping or an instance, not {value!r}")
    return dict(value)


def require_instance(value: Any) -> None:
    if isinstance(value, type):
        raise PriorlabError(f"give an instance, {value.__name__}(), and not the class itself")


def require_known_keywords(given: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in given:
        if name not in known:
            raise SettingError((name,), f"unknown key{suggestion(name, known)}")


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
    seam, built_in = kind._seam, BUILT_IN[kind._seam]
    if name not in built_in and ":" not in name:
        raise SettingError((), f"unknown {seam} '{name}' (your own is MODULE:CLASS){suggestion(name, built_in)}")
    found = import_named(built_in.get(name, name))
    if not (isinstance(found, type) and issubclass(found, kind)):
        raise SettingError((), f"'{name}' is not a subclass of {kind.__name__}")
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
