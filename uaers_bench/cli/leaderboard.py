"""`uaers-bench leaderboard`."""

import click

import uaers_bench
from uaers_bench.cli import options
from uaers_bench.cli.output import report


@click.command("leaderboard")
@click.option("--out", metavar="DIR", default="leaderboard/site", help="Where the page goes.")
@options.as_json
def command(as_json: bool, out: str) -> None:
    """Render the results in ./submissions as a static page."""
    report(
        lambda: uaers_bench.leaderboard(out=out),
        as_json,
        lambda page: click.echo(f"Wrote {page.page}, from {page.entries:,} saved result(s)."),
    )
