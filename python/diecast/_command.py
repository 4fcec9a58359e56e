"""The wheel's `diecast` command, which also accepts a Hub name as MODEL."""

import os
import sys

from ._compiler import BUNDLED_COMPILER, Error
from ._hub import resolve_model


def main() -> None:
    arguments = sys.argv[1:]
    needs_weights = not any(argument.partition("=")[0] in ("--weights", "--seed") for argument in arguments)
    try:
        arguments[1:2] = [resolve_model(model, needs_weights=needs_weights) for model in arguments[1:2]]
    except Error as error:
        sys.exit(f"diecast: {error}")
    os.execv(BUNDLED_COMPILER, [str(BUNDLED_COMPILER), *arguments])
