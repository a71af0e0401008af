"""`uaers-bench new`."""

from typing import TYPE_CHECKING, Any

import click

import uaers_bench
from uaers_bench.cli import options
from uaers_bench.cli.output import report

if TYPE_CHECKING:
    from uaers_bench.workflows.new import NewSubmission


@click.command("new")
@click.argument("name")
@click.option("--network", metavar="M", default="resnet18", help="The built-in to start from.")
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Start a submission in ./submissions/NAME."""
    report(lambda: uaers_bench.new(**arguments), as_json, _show)


def _show(made: "NewSubmission") -> None:
    click.echo(f"Wrote {made.folder}. Edit model.py and submission.toml there, then:")
    click.echo(f"  uaers-bench evaluate --model {made.name} --split val    # while you tune")
    click.echo(f"  uaers-bench evaluate --model {made.name} --save")
    click.echo(f"  uaers-bench verify {made.name}")
