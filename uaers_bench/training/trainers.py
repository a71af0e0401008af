"""The code behind each recipe of the catalogue."""

from collections.abc import Callable

from uaers_bench.training.descent import train_paper, train_scratch
from uaers_bench.training.job import Job
from uaers_bench.training.probe import train_probe

TRAINERS: dict[str, Callable[[Job], None]] = {"probe": train_probe, "paper": train_paper, "scratch": train_scratch}
