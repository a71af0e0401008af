"""Time `uaers-bench generate` beside the baseline: whole processes, from start-up to the last PNG."""

import shutil
import tempfile
from pathlib import Path

import click
import numpy as np
from PIL import Image

import uaers_bench
from benchmarks.timing import timed
from uaers_bench.cli.output import table
from uaers_bench.core.catalogue.attacks import ATTACKS
from uaers_bench.core.catalogue.networks import NETWORKS
from uaers_bench.core.dataset import select
from uaers_bench.data.virtual import virtual_pixels
from uaers_bench.runtime.device import describe, pick_device, pick_precision
from uaers_bench.workflows.datasets import ensure_dataset


@click.command(context_settings={"show_default": True})
@click.option("--attack", type=click.Choice(["mixcut", "mixup"]), default="mixcut")
@click.option(
    "--surrogate",
    type=click.Choice([n for n, r in NETWORKS.items() if r.feature_layer and r.weights]),
    default="resnet18",
)
@click.option("--weights", type=click.Path(exists=True), help="Safetensors. By default the probe's.")
@click.option("--limit", default=105, help="UCM test images.")
@click.option("--device", default="auto")
def main(attack: str, surrogate: str, weights: str | None, limit: int, device: str) -> None:
    """Print the time, the speed-up, the memory, and how well each output agrees with the baseline's."""
    on, network, settings = pick_device(device), NETWORKS[surrogate], ATTACKS[attack].defaults
    data = ensure_dataset("ucm")
    samples = select(data.split("test"), limit, None)
    clean = data.read(samples)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copyfile(weights or uaers_bench.train(surrogate, device=device).weights, folder / "weights.safetensors")
        Image.fromarray(virtual_pixels(data, attack, settings, 0)).save(folder / "virtual.png")
        for sample, pixels in zip(samples, clean, strict=True):
            Image.fromarray(pixels).save(folder / f"{sample.id}.png")
        (folder / "list.txt").write_text("".join(f"{sample.id}.png {sample.label}\n" for sample in samples))

        theirs = [network.architecture or network.name, str(network.feature_layer), str(settings.beta), str(on)]
        runs = {
            "baseline": timed("benchmarks.baseline", folder, folder / "baseline", *theirs),
            "baseline, frozen": timed("benchmarks.baseline", folder, folder / "baseline, frozen", *theirs, "--frozen"),
        }
        for precision in dict.fromkeys(["fp32", pick_precision("auto", on)]):
            runs[f"uaers-bench {precision}"] = timed(
                *("uaers_bench", "generate", "--attack", attack, "--limit", str(limit), "--device", device),
                *("--surrogate", surrogate, "--weights", folder / "weights.safetensors"),
                *("--precision", precision, "--out", folder / f"uaers-bench {precision}"),
            )

        def directions(name: str) -> np.ndarray:
            saved = np.stack([np.asarray(Image.open(folder / name / f"{each.id}_adv.png")) for each in samples])
            change = (saved.astype(np.float32) - clean).reshape(len(samples), -1)
            return np.asarray(change / np.linalg.norm(change, axis=1, keepdims=True))

        rows = [
            [
                name,
                f"{seconds:.1f}",
                f"{runs['baseline'][0] / seconds:.2f}x",
                f"{runs['baseline, frozen'][0] / seconds:.2f}x",
                f"{peak:.2f}",
                f"{(directions(name) * directions('baseline')).sum(1).mean():.3f}",
            ]
            for name, (seconds, peak) in runs.items()
        ]
    click.echo(f"{attack} from {surrogate}, {len(samples)} UCM test images, on {describe(on)}")
    table(["Run", "Seconds", "Speed-up", "Over frozen", "Peak GB", "Cosine"], rows, right=range(1, 6))


if __name__ == "__main__":
    main()
