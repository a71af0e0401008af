"""`uaers-bench leaderboard`."""

from typing import Any

import click

import uaers_bench
from uaers_bench.cli import options
from uaers_bench.cli.output import report


@click.command("leaderboard")
@click.option("--out", metavar="DIR", default="leaderboard/site", help="Where the site goes.")
@click.option("--pictures", is_flag=True, help="Add example images from your store. Mind their terms.")
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Render the results in ./submissions as a static site."""
    report(
        lambda: uaers_bench.leaderboard(**arguments),
        as_json,
        lambda site: click.echo(f"Wrote {site.page}, from {site.entries:,} saved result(s)."),
    )
