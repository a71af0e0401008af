"""The `uaers-bench` command."""

import io
import os
import sys
from typing import Any

import click

from uaers_bench.cli import data, demo, evaluate, generate, leaderboard, listing, new, sets, train, verify
from uaers_bench.core.errors import UaersError


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (UaersError, OSError) as error:
            if os.environ.get("UAERS_DEBUG"):
                raise
            remedy = "\nFinished work is kept. Fix that, and run the same command again."
            raise click.ClickException(f"{error}{remedy if isinstance(error, OSError) else ''}") from error
        except KeyboardInterrupt:
            click.echo("\nInterrupted. Finished work is kept, and the same command resumes.", err=True)
            ctx.exit(130)


@click.group(cls=_Group, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="uaers-bench", prog_name="uaers-bench")
def main() -> None:
    """Benchmark defences against adversarial remote-sensing images (UAE-RS).

    Each command fetches, trains and generates whatever it lacks, and keeps it in a store that UAERS_HOME
    moves. Start with `uaers-bench demo`.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show must not lose the result.
        sys.stdout.reconfigure(errors="backslashreplace")


for _module in (data, demo, evaluate, generate, leaderboard, listing, new, sets, train, verify):
    main.add_command(_module.command)
