"""The `tfmatrix` command. Each sub-command is imported only when it is called."""

import gc
import importlib
import os
import sys
import traceback
from typing import NoReturn

import click

from ..errors import HostError, TfmatrixError
from ..interrupts import EXIT_CODE

COMMANDS = (
    "check",
    "plan",
    "render",
    "run",
    "probe",
    "report",
    "recommend",
    "publish",
    "doctor",
    "diff",
    "explain",
    "clean",
    "catalog",
)


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f".{cmd_name}", __package__).command
        return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tfmatrix")
def tfmatrix() -> None:
    """Find out which TensorFlow, CUDA and cuDNN work together, by running them."""


def main(args: list[str] | None = None) -> NoReturn:
    # Otherwise pydantic reads every installed package's metadata, in search of plug-ins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    gc.set_threshold(100_000)  # start-up makes many objects, and almost no garbage
    try:
        code = tfmatrix.main(args, prog_name="tfmatrix", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        code = EXIT_CODE
    except TfmatrixError as error:
        click.echo(f"error: {error}", err=True)
        code = error.exit_code
    except OSError as error:
        where = f": {os.fsdecode(error.filename)}" if error.filename else ""
        click.echo(f"error: {error.strerror or error}{where}", err=True)
        code = HostError.exit_code
    except Exception:
        traceback.print_exc()
        code = os.EX_SOFTWARE  # Python's own 1 would read as the answer "no"
    gc.freeze()  # spares the collection at exit
    sys.exit(code or 0)
