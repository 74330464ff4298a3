"""The public names and signatures of a Python package, in words that no private module or alias shows through."""

import inspect
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any

# Stand-ins for the optional libraries that annotations name, so that none has to be imported.
OPTIONAL_LIBRARIES = {
    "pyarrow": types.SimpleNamespace(
        Table=type("pyarrow.Table", (), {}),
        dataset=types.SimpleNamespace(Dataset=type("pyarrow.dataset.Dataset", (), {})),
    ),
    "ray": types.SimpleNamespace(data=types.SimpleNamespace(Dataset=type("ray.data.Dataset", (), {}))),
}


def describe_package(package: types.ModuleType) -> Iterator[str]:
    """A line for each fact about each name in the package's `__all__`."""
    for short_name in package.__all__:
        name = f"{package.__name__}.{short_name}"
        item = getattr(package, short_name)
        if typing.get_origin(item):
            for alternative in _alternatives(item):
                yield f"{name} includes {alternative}"
        elif inspect.isclass(item):
            yield from _describe_class(name, item, package)
            if getattr(package.errors, short_name, None) is item:
                yield f"{name} is also in {package.errors.__name__}"
        elif inspect.isfunction(item):
            yield from _describe_function(name, item)
        else:
            yield f"{name} is a {type(item).__name__}"


def _describe_class(name: str, class_: type, package: types.ModuleType) -> Iterator[str]:
    yield f"{name} is a class"
    own_classes = [base for base in class_.__mro__ if base.__module__.split(".")[0] == package.__name__]
    for base in class_.__mro__[1:]:
        if base is not object and (base.__module__ == "builtins" or base.__name__ in package.__all__):
            yield f"{name} is a subclass of {base.__name__}"
    if typing.is_typeddict(class_):
        for key, annotation in _annotations(class_).items():
            absence = "" if key in class_.__required_keys__ else ", or absent"
            yield f"{name}[{key!r}] is {_spell(annotation)}{absence}"
    elif issubclass(class_, tuple):
        fields = ", ".join(f"{field}: {_spell(annotation)}" for field, annotation in _annotations(class_).items())
        yield f"{name} has the fields {fields}"
    else:
        for attribute in {attribute for base in own_classes for attribute in vars(base)}:
            if attribute.startswith("_") and not attribute.endswith("__"):
                continue
            member = inspect.getattr_static(class_, attribute)
            if isinstance(member, property):
                yield f"{name}.{attribute} is a property of type {_spell(_annotations(member.fget)['return'])}"
            elif inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
                yield from _describe_function(f"{name}.{attribute}", getattr(class_, attribute))


def _describe_function(name: str, function: Callable[..., Any]) -> Iterator[str]:
    annotations = _annotations(function)
    form = "an async function" if inspect.iscoroutinefunction(function) else "a function"
    yield f"{name} is {form} that returns {_spell(annotations['return'])}"
    parameters = [
        parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"
    ]
    for position, parameter in enumerate(parameters, start=1):
        annotation = annotations[parameter.name]
        if typing.get_origin(annotation) is typing.Unpack:
            [options] = typing.get_args(annotation)
            for option, option_annotation in _annotations(options).items():
                need = "required" if option in options.__required_keys__ else "optional"
                yield from _describe_parameter(f"{name}({option})", f"keyword-only, and {need}", option_annotation)
        elif parameter.kind is parameter.VAR_POSITIONAL:
            yield from _describe_parameter(f"{name}(*)", "any number of arguments", annotation)
        else:
            place = (
                "keyword-only"
                if parameter.kind is parameter.KEYWORD_ONLY
                else f"{parameter.kind.description} {position}"
            )
            need = "required" if parameter.default is parameter.empty else f"{parameter.default!r} by default"
            yield from _describe_parameter(f"{name}({parameter.name})", f"{place}, and {need}", annotation)


def _describe_parameter(name: str, passing: str, annotation: Any) -> Iterator[str]:
    """Each type that it accepts has its own line, since to accept one more breaks no caller."""
    yield f"{name} is {passing}"
    for alternative in _alternatives(annotation):
        yield f"{name} accepts {alternative}"


def _annotations(item: Any) -> dict[str, Any]:
    return typing.get_type_hints(item, localns=OPTIONAL_LIBRARIES)


def _alternatives(annotation: Any) -> list[str]:
    """The members of a union or a `Literal`, or else the one type."""
    origin = typing.get_origin(annotation)
    arguments = typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return sorted(alternative for argument in arguments for alternative in _alternatives(argument))
    if origin is typing.Literal:
        return sorted(map(repr, arguments))
    if origin:
        return [f"{origin.__name__}[{', '.join(map(_spell, arguments))}]"]
    if annotation is type(None):
        return ["None"]
    return ["..." if annotation is Ellipsis else annotation.__name__]


def _spell(annotation: Any) -> str:
    return " | ".join(_alternatives(annotation))
