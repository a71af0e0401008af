"""Tests on the real UC Merced images. They share one store, so that each model is trained once."""

import os
from pathlib import Path

import pytest

from uaers_bench import UaersError, backbone, data_import
from uaers_bench.data.store import find_dataset


@pytest.fixture(scope="session")
def reference():
    folder = Path(os.environ.get("UAERS_TEST_DATA") or "unset")
    if not (folder / "data" / "ucm").is_dir():
        pytest.skip("UAERS_TEST_DATA does not point at the reference data")
    return folder


@pytest.fixture(scope="session")
def real_store(tmp_path_factory):
    return tmp_path_factory.mktemp("real")


@pytest.fixture
def ucm(reference, real_store, home, monkeypatch):
    monkeypatch.setenv("UAERS_HOME", str(real_store))
    if not find_dataset("ucm"):
        data_import("ucm", reference / "data" / "ucm", protocol=reference / "data" / "ucm-protocol")
    return find_dataset("ucm")


@pytest.fixture
def pretrained(ucm):
    def build(name):
        try:
            return backbone(name, ucm.info)
        except UaersError as error:
            if "Could not get" not in str(error):
                raise
            pytest.skip(f"the ImageNet weights of {name} cannot be downloaded")

    return build
