"""`weald.save` and `weald.load`."""

import os
import shutil
import uuid
from pathlib import Path
from typing import Any

from .. import _core
from . import kinds
from .reader import from_bytes
from .writer import not_data, to_bytes


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted weald estimator to one file, which every later weald can load.

    The file holds data only. It replaces any earlier one in a single step, so a crash or a full
    disk leaves that whole.

    Raises
    ------
    TypeError
        If the model holds something that is not data, such as a callable loss, or is not
        weald's own, such as a `Pipeline`. Use `joblib.dump` for those.
    """
    if isinstance(model, str | os.PathLike):
        raise TypeError("The model comes first: weald.save(model, path).")
    if kinds.estimator(type(model).__name__) is not type(model):
        raise not_data(f"The model is a {type(model).__module__}.{type(model).__name__}")
    model._check_fitted()
    target, data = Path(path).resolve(), to_bytes(model)
    if target.exists() and not target.is_file():
        raise ValueError(f"{os.fspath(path)!r} is not a regular file. Give a file's name.")
    draft = target.with_name(f".weald-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator that `weald.save` wrote. No code in the file is run.

    Raises
    ------
    ValueError
        If the file is cut short, altered, not weald's, or from a newer weald.
    """
    with open(path, "rb") as file:
        try:
            _core.check_header(file.read(_core.HEADER_BYTES), os.fstat(file.fileno()).st_size)
            file.seek(0)
            return from_bytes(file.read())
        except ValueError as error:
            raise ValueError(f"Cannot load {os.fspath(path)!r}. {error}") from error.__cause__
