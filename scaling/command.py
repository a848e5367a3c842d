"""The base class of this package's commands."""

import sys
from typing import Any

import click

INTERRUPTED_EXIT_CODE = 130


class Command(click.Command):
    """A command that reports each expected error as one line, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as error:
            click.echo(f"Interrupted. {error}".strip(), err=True)
            sys.exit(INTERRUPTED_EXIT_CODE)
        except click.exceptions.Exit, BrokenPipeError:
            raise
        except OSError as error:
            message = f"{error.filename}: {error.strerror}." if error.filename else error
            raise click.ClickException(_format_error(message)) from None
        except (ValueError, RuntimeError) as error:
            raise click.ClickException(_format_error(error)) from None


def _format_error(error: Exception | str) -> str:
    """Return the message on one line, with the flag in place of the Python keyword."""
    return " ".join(str(error).replace("`overwrite=True`", "--force").split())
