"""Turns the library's exceptions, warnings and log records into single lines on stderr."""

import contextlib
import logging
import re
import sys
import warnings
from collections.abc import Iterator

import click

from .output import print_status

_INTERRUPTED_EXIT_CODE = 130
_OPTIONS_BY_KEYWORD = {
    "extrapolate=True": "--extrapolate",
    "worker_count": "--workers",
    "scheduler": "--scheduler",
}


class Command(click.Command):
    """A command whose errors and warnings are single lines."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _convert_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _convert_errors(), _log_to_terminal(), warnings.catch_warnings():
            warnings.showwarning = _print_warning
            return super().invoke(ctx)


class CommandGroup(Command, click.Group):
    """A group whose errors and warnings are single lines."""


@contextlib.contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    except click.exceptions.Exit, click.exceptions.NoArgsIsHelpError, BrokenPipeError:
        raise
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        print_status(f"Error: {_format_message(error.format_message())}{hint}")
        sys.exit(error.exit_code)
    except KeyboardInterrupt as error:
        print_status(f"Interrupted. {error}".strip())
        sys.exit(_INTERRUPTED_EXIT_CODE)
    except MemoryError:
        raise click.ClickException("Out of memory. Use fewer states, qubits or layers.") from None
    except OSError as error:
        text = f"{error.filename}: {error.strerror}." if error.filename else error
        raise click.ClickException(_format_message(text)) from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise click.ClickException(_format_message(error)) from None


def _print_warning(message: object, *_: object, **__: object) -> None:
    print_status(f"Warning: {_format_message(message)}")


def _format_message(message: object) -> str:
    """Return a library message on one line, with its keyword arguments written as options."""
    text = re.sub(r"`(?:overwrite|force)=True`", "--force", str(message))
    text = re.sub(r"`worker_count=(\d+)`", r"--workers \1", text)
    for keyword, option in _OPTIONS_BY_KEYWORD.items():
        text = text.replace(f"`{keyword}`", option)
    return re.sub(r"\s*\n\s*", " ", text)


@contextlib.contextmanager
def _log_to_terminal() -> Iterator[None]:
    logger, handler = logging.getLogger("tnreupload"), logging.StreamHandler()
    level = logger.level
    if sys.stderr.isatty():
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
