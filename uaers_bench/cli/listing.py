"""`uaers-bench list`."""

import json

import click

import uaers_bench
from uaers_bench.cli import options
from uaers_bench.cli.output import table

_ONLY_IN_JSON = ("folder", "terms")


@click.command("list")
@click.argument("kind", type=click.Choice(["models", "defenses", "attacks", "recipes", "datasets", "sets"]))
@options.as_json
def command(kind: str, as_json: bool) -> None:
    """List the names that other commands take."""
    rows = getattr(uaers_bench, f"list_{kind}")()
    if as_json:
        click.echo(json.dumps(rows, indent=2))
    elif rows:
        keys = [key for key in rows[0] if key not in _ONLY_IN_JSON]
        table([key.replace("_", " ").capitalize() for key in keys], ([_cell(row[k]) for k in keys] for row in rows))
    else:
        click.echo(f"There are no {kind} yet.")


def _cell(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}={_setting(each)}" for key, each in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


def _setting(value: object) -> str:
    return "auto" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
