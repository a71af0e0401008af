"""The built-in data sets: where each comes from, and on what terms."""

from dataclasses import dataclass, field

SCENE_SIZE = 256
PROTOCOL_URL = "https://raw.githubusercontent.com/YonghaoXu/UAE-RS/4ddc8371baec85d84ab4b25b217de8a9c8d82c38"
RELEASED_URL = "https://drive.google.com/uc?id=1tbRSDJwhpk-uMYk2t-RUgC07x2wyUxAL"
DEFAULT_SURROGATE = "resnet18"
NOT_TO_PASS_ON = {"vaihingen": "ISPRS Vaihingen", "zurich": "Zurich Summer"}


@dataclass(frozen=True)
class HubFile:
    """A file of a Hub dataset, pinned by commit and checksum."""

    repo: str
    revision: str
    name: str
    sha256: str
    gigabytes: float


@dataclass(frozen=True)
class DatasetRow:
    """A data set. Without an archive it is drawn, not downloaded."""

    name: str
    title: str
    terms: str
    classes: tuple[str, ...]
    train_size: int
    test_size: int
    archive: HubFile | None = None
    protocol: dict[str, str] = field(default_factory=dict)  # SHA-256 by role.
    image_size: int = SCENE_SIZE
    surrogate: str = DEFAULT_SURROGATE

    def protocol_file(self, role: str) -> str:
        """Name the authors' file for a role: a split's list, or an attack's virtual image."""
        return f"{self.name.upper()}_{role}" + (".txt" if role in ("train", "test") else "_sample.png")


UCM = DatasetRow(
    name="ucm",
    title="UC Merced Land Use (Yang & Newsam 2010)",
    terms="Public-domain USGS imagery, for research use",
    classes=(
        *("agricultural", "airplane", "baseballdiamond", "beach", "buildings", "chaparral"),
        *("denseresidential", "forest", "freeway", "golfcourse", "harbor", "intersection"),
        *("mediumresidential", "mobilehomepark", "overpass", "parkinglot", "river", "runway"),
        *("sparseresidential", "storagetanks", "tenniscourt"),
    ),
    train_size=1050,
    test_size=1050,
    archive=HubFile(
        "torchgeo/ucmerced",
        "7c5ef3454d9b1cccfa7ccde0c01fc8f00a45909a",
        "UCMerced_LandUse.zip",
        "06c539ef28703a58fb07bd2837991ac7c48b813b00bb12ac197efd813a18daeb",
        gigabytes=0.3,
    ),
    protocol={
        "train": "69c5eb8fdfe696f95b44a53ef4108ad6c925e08fdce6be7c37f2bf2ff31266f3",
        "test": "1290617bcd257ada78b9afaaec8fd3e76225478a138b5f942c2efef000298294",
        "mixup": "7fac462706189ac52dde54d5a1c65a3bec629bb3ee37cc0309de19a6ef095547",
        "mixcut": "454fd79961972841ebbd00bfd7e7731c3e7c2f6071cb260a596564a7c57b185f",
    },
)

AID = DatasetRow(
    name="aid",
    title="Aerial Image Dataset (Xia et al. 2017)",
    terms="Google Earth imagery; its authors' and Google's terms apply",
    classes=(
        *("Airport", "BareLand", "BaseballField", "Beach", "Bridge", "Center", "Church", "Commercial"),
        *("DenseResidential", "Desert", "Farmland", "Forest", "Industrial", "Meadow", "MediumResidential"),
        *("Mountain", "Park", "Parking", "Playground", "Pond", "Port", "RailwayStation", "Resort", "River"),
        *("School", "SparseResidential", "Square", "Stadium", "StorageTanks", "Viaduct"),
    ),
    train_size=5000,
    test_size=5000,
    archive=HubFile(
        "isaaccorley/aid",
        "e6767964e40f567a18eac6e6ca5fce397e4ce411",
        "AID.zip",
        "79345ef1766e85f7b92cf556c809c4f32ff24228ae71aadf96780f74f48c26a4",
        gigabytes=2.5,
    ),
    protocol={
        "train": "72d0ee5ceb39e7e7b19886134a34d1d6675354cf068e7eac3be76c9164030f5f",
        "test": "3fbb0d95b8010043d6b27750fc7286a6cb3b8540550dcf16dcf681dd6993ef11",
        "mixup": "4fd037460b7ac50b3976a84444e2565501322f9590b535bbfb2ef4427bcb1e86",
        "mixcut": "080deec72b1a210d7679910e08a53bb19cba7181ce88b76f64e4f1a026b38ca9",
    },
)

SYNTHETIC = DatasetRow(
    name="synthetic",
    title="Synthetic overhead scenes, drawn for the demo",
    terms="MIT, like the code that draws them",
    classes=("farmland", "forest", "harbour", "parking", "residential", "river", "runway", "tanks"),
    train_size=640,
    test_size=160,
    image_size=96,
    surrogate="small_cnn",
)

DATASETS = {row.name: row for row in (UCM, AID, SYNTHETIC)}


def standard_surrogate(dataset: str) -> str:
    """Name the network that makes a data set's standard set."""
    return DATASETS[dataset].surrogate if dataset in DATASETS else DEFAULT_SURROGATE
