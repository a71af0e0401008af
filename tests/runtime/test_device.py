import pytest
import torch

from uaers_bench import UaersError
from uaers_bench.runtime.device import pick_device, pick_precision


@pytest.mark.parametrize(("cuda", "mps", "expected"), [(2, 0, "cuda:0"), (0, 1, "mps:0"), (0, 0, "cpu")])
def test_auto_takes_an_accelerator(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
    monkeypatch.setattr(torch.mps, "device_count", lambda: mps)
    assert pick_device("auto") == torch.device(expected)


@pytest.mark.parametrize(("name", "cause"), [("gpu", "Unknown device"), ("cuda:x", "Unknown"), ("cuda:99", "sees no")])
def test_a_device_that_is_not_there_is_refused(name, cause):
    with pytest.raises(UaersError, match=cause):
        pick_device(name)


@pytest.mark.parametrize(("native", "expected"), [(True, "bf16"), (False, "fp32")])
def test_auto_takes_bfloat16_only_where_it_is_native(monkeypatch, native, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 0) if native else (7, 5))
    assert [pick_precision("auto", torch.device(kind)) for kind in ("cpu", "cuda")] == [expected] * 2
