"""`uaers-bench demo`."""

from typing import TYPE_CHECKING, Any

import click

import uaers_bench
from uaers_bench.cli import evaluate, generate, options
from uaers_bench.cli.output import report

if TYPE_CHECKING:
    from uaers_bench.workflows.demo import DemoSummary


@click.command("demo")
@click.option("--out", metavar="DIR", default="uaers-demo", help="Where the page goes.")
@options.together(options.device, options.as_json)
def command(as_json: bool, **arguments: Any) -> None:
    """Run the whole job on synthetic images, with no download."""
    report(lambda: uaers_bench.demo(**arguments), as_json, _show)


def _show(demo: "DemoSummary") -> None:
    for made in demo.sets:
        generate.show(made)
        click.echo()
    for evaluation in demo.evaluations:
        evaluate.show(evaluation, per_class=False)
        click.echo()
    click.echo(f"All of this is synthetic. Open {demo.page} for the scores and pictures.")
