"""Benchmark defences against adversarial remote-sensing images.

Each command is one function here. They are imported on first use, so that `--help` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from uaers_bench.attacks.context import Context as Context
    from uaers_bench.attacks.context import Output as Output
    from uaers_bench.attacks.live import attack as attack
    from uaers_bench.core.attack_registry import register_attack as register_attack
    from uaers_bench.core.dataset import DatasetInfo as DatasetInfo
    from uaers_bench.core.defense_registry import register_defense as register_defense
    from uaers_bench.core.errors import UaersError as UaersError
    from uaers_bench.core.registry import register_model as register_model
    from uaers_bench.core.scores import Evaluation as Evaluation
    from uaers_bench.defenses.base import Defense as Defense
    from uaers_bench.models.builders import backbone as backbone
    from uaers_bench.models.pinned import load_weights as load_weights
    from uaers_bench.models.pinned import weights_file as weights_file
    from uaers_bench.workflows.audit import audit as audit
    from uaers_bench.workflows.datasets import data_fetch as data_fetch
    from uaers_bench.workflows.datasets import data_import as data_import
    from uaers_bench.workflows.defend import defend as defend
    from uaers_bench.workflows.demo import demo as demo
    from uaers_bench.workflows.evaluate import evaluate as evaluate
    from uaers_bench.workflows.generate import generate as generate
    from uaers_bench.workflows.leaderboard import leaderboard as leaderboard
    from uaers_bench.workflows.listing import list_attacks as list_attacks
    from uaers_bench.workflows.listing import list_datasets as list_datasets
    from uaers_bench.workflows.listing import list_defenses as list_defenses
    from uaers_bench.workflows.listing import list_models as list_models
    from uaers_bench.workflows.listing import list_recipes as list_recipes
    from uaers_bench.workflows.listing import list_sets as list_sets
    from uaers_bench.workflows.matrix import matrix as matrix
    from uaers_bench.workflows.new import new as new
    from uaers_bench.workflows.pin import data_pin as data_pin
    from uaers_bench.workflows.set_export import sets_export as sets_export
    from uaers_bench.workflows.set_fetch import sets_fetch as sets_fetch
    from uaers_bench.workflows.set_fetch import sets_import as sets_import
    from uaers_bench.workflows.set_publish import sets_publish as sets_publish
    from uaers_bench.workflows.set_show import sets_show as sets_show
    from uaers_bench.workflows.tensors import load_dataset as load_dataset
    from uaers_bench.workflows.tensors import virtual_image as virtual_image
    from uaers_bench.workflows.train import train as train
    from uaers_bench.workflows.verify import verify as verify
else:
    _NAMES = {
        "attacks.context": ["Context", "Output"],
        "attacks.live": ["attack"],
        "core.attack_registry": ["register_attack"],
        "core.dataset": ["DatasetInfo"],
        "core.defense_registry": ["register_defense"],
        "core.errors": ["UaersError"],
        "core.registry": ["register_model"],
        "core.scores": ["Evaluation"],
        "defenses.base": ["Defense"],
        "models.builders": ["backbone"],
        "models.pinned": ["load_weights", "weights_file"],
        "workflows.audit": ["audit"],
        "workflows.datasets": ["data_fetch", "data_import"],
        "workflows.defend": ["defend"],
        "workflows.demo": ["demo"],
        "workflows.evaluate": ["evaluate"],
        "workflows.generate": ["generate"],
        "workflows.leaderboard": ["leaderboard"],
        "workflows.listing": [
            "list_attacks",
            "list_datasets",
            "list_defenses",
            "list_models",
            "list_recipes",
            "list_sets",
        ],
        "workflows.matrix": ["matrix"],
        "workflows.new": ["new"],
        "workflows.pin": ["data_pin"],
        "workflows.set_export": ["sets_export"],
        "workflows.set_fetch": ["sets_fetch", "sets_import"],
        "workflows.set_publish": ["sets_publish"],
        "workflows.set_show": ["sets_show"],
        "workflows.tensors": ["load_dataset", "virtual_image"],
        "workflows.train": ["train"],
        "workflows.verify": ["verify"],
    }
    _MODULES = {name: module for module, names in _NAMES.items() for name in names}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
