import pytest
import torch

from cwcf_ray.training.device.gpu import fault_of


def test_a_device_that_computes_has_no_fault():
    assert fault_of("cpu") is None


def test_a_device_that_takes_tensors_but_computes_nothing_has_one():
    assert "can't compute" in fault_of("meta")


@pytest.mark.skipif(torch.version.cuda is not None, reason="needs a build without CUDA")
def test_a_build_without_cuda_is_named():
    assert fault_of("cuda").endswith("Install a CUDA build of torch.")


def test_a_card_too_old_for_this_torch_gets_one_line_and_its_remedy(monkeypatch):
    def too_old(*_, **__):
        raise RuntimeError(
            "CUDA error: no kernel image is available for execution on the device\n"
            "CUDA kernel errors might be asynchronously reported at some other API call."
        )

    monkeypatch.setattr(torch, "ones", too_old)
    assert "on the device. Use a newer card" in fault_of("cuda")
