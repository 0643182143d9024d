"""Attention cells, language cells, decoders and rewards that live in a user's own file."""

import importlib.util
import os
import sys
import typing
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar

from tfrecords_tools.io import paths
from tfrecords_tools.io.errors import UserError, require

# Each kind is also the name of the setting that chooses one.
Kind = Literal["attention", "language_cell", "model", "reward"]
Part = TypeVar("Part")

_registered: dict[str, dict[str, Any]] = {kind: {} for kind in typing.get_args(Kind)}
# The names that the package itself uses.
_reserved: dict[str, Iterable[str]] = {"reward": ["cider"]}


def register(kind: Kind, name: str) -> Callable[[Part], Part]:
    """A decorator that makes a class or function available under a name.

    Args:
        kind: `attention`, `language_cell`, `model` or `reward`. It is also the flag that selects the part.
        name: The value to give that flag.

    Returns:
        The decorator. It also registers a class with Keras, so that models that hold it can be saved.

    Example:
        @vrcda_tf.register("attention", "dot")
        class DotAttention(keras.layers.Layer): ...
    """
    require(kind in _registered, f"A plugin registers one of {', '.join(_registered)}, not {kind!r}.")
    require(name not in _reserved.get(kind, ()), f"--{kind}={name} is built in. Register another name.")

    def decorate(part: Any) -> Any:
        if hasattr(part, "get_config"):
            import keras

            keras.saving.register_keras_serializable("vrcda_plugins", f"{kind}_{name}")(part)
        _registered[kind][name] = part
        return part

    return decorate


def reserve(kind: Kind, names: Iterable[str]) -> None:
    """Declares the built-in names of a kind."""
    _reserved[kind] = names


def require_known(kind: Kind, name: str) -> None:
    """Refuses a name that is neither built in nor registered."""
    known = [*_reserved.get(kind, ()), *_registered[kind]]
    require(
        name in known,
        f"No {kind.replace('_', ' ')} is named {name!r}. Choose from {', '.join(known)}, "
        "or give the --plugin that registers it.",
    )


def find(kind: Kind, name: str) -> Any:
    """The registered part, or None if the name is built in."""
    require_known(kind, name)
    return _registered[kind].get(name)


def load(names: Iterable[str]) -> None:
    """Imports each module, given by its file's path or by its name. The current folder comes first."""
    for name in names:
        path = os.path.abspath(paths.expand(name if name.endswith(".py") else f"{name}.py"))
        is_file = os.path.isfile(path)
        require(is_file or not name.endswith(".py"), f"--plugin={name} does not exist.")
        require(
            is_file or all(map(str.isidentifier, name.split("."))), f"--plugin={name} is not a module's name."
        )
        before = [*sys.path]
        sys.path.append(os.path.dirname(path) if is_file else os.getcwd())
        try:
            _import_file(path) if is_file else importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise UserError(
                f"Could not load --plugin={name}: {error}. Give the path of its file, or install it."
            ) from None
        finally:
            sys.path[:] = before


def _import_file(path: str) -> None:
    """Runs a file once, as a module that takes the place of no other."""
    name = os.path.basename(path).removesuffix(".py")
    if not name.isidentifier() or getattr(importlib.util.find_spec(name), "origin", None) != path:
        name = path  # Another module has the file's name.
    if name in sys.modules:
        return
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


def needed(config: Any, reward: str = "cider") -> list[str]:
    """What a run records of the plugins that it uses, each as `KIND=NAME from MODULE`."""
    chosen = {kind: reward if kind == "reward" else getattr(config, kind) for kind in _registered}
    return [
        f"{kind}={name} from {_registered[kind][name].__module__}"
        for kind, name in chosen.items()
        if name in _registered[kind]
    ]


def require_loaded(recorded: Iterable[str], run_path: str, training: bool = False) -> None:
    """Refuses to go on without a part that `needed` recorded. Only training needs a reward."""
    for entry in recorded:
        setting, _, module = entry.rpartition(" from ")
        kind, _, name = setting.partition("=")
        remedy = "Run the code that registers it first" if module == "__main__" else f"Give --plugin={module}"
        require(
            name in _registered.get(kind, ()) or (kind == "reward" and not training),
            f"{run_path} was trained with --{setting}, which is not loaded. {remedy}.",
        )
