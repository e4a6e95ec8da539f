"""Time a gating trial's fitting and its teacher's batched calls, on one CPU thread and on a GPU.

    python benchmarks/gating_fit.py

It needs neither Ray nor a game: the frames are noise, and the teacher is the paper's, untrained.
"""

import time
from functools import partial

import numpy as np
import torch

from cwcf_ray.gating.policy import layouts
from cwcf_ray.gating.policy.network import Network
from cwcf_ray.gating.policy.onnx_teacher import OnnxTeacher
from cwcf_ray.gating.policy.teacher import TorchTeacher
from cwcf_ray.gating.training.demonstrations import DemonstrationPool, Demonstrations
from cwcf_ray.gating.training.fitting import Fitter
from cwcf_ray.gating.training.objectives import api_loss, epi_loss

GREY, COLOUR, ACTIONS = (4, 84, 84), (12, 84, 84), 6
RANDOM = np.random.default_rng(0)


class Logits(Network):
    def forward(self, views):
        return super().forward(views)[0]


def milliseconds(work, count):
    """`work(n)` does it n times. The first few are a warm-up."""
    work(3)
    started = time.perf_counter()
    work(count)
    return 1000 * (time.perf_counter() - started) / count


def update(layout, loss, device):
    views = RANDOM.integers(256, size=(2000, *layout.input_shape), dtype=np.uint8)
    states = DemonstrationPool([Demonstrations(views, RANDOM.random((2000, ACTIONS), np.float32))])
    network = Network(layout)
    network.standardise(views[:200])
    fitter = Fitter(states, 1, 64, 1e-3, 1e-5, RANDOM, device)
    return milliseconds(partial(fitter.fit, network, loss), 20 if device == "cpu" else 300)


def teacher_call(device):
    teacher = OnnxTeacher(TorchTeacher(Logits(layouts.paper_teacher(COLOUR, ACTIONS)))).on(device)
    inputs = RANDOM.integers(256, size=(10, *COLOUR), dtype=np.uint8), teacher.fresh_memory(10)
    return milliseconds(lambda count: [teacher.evaluate(*inputs) for _ in range(count)], 50)


if __name__ == "__main__":
    torch.set_num_threads(1)
    devices = {"cpu": "one CPU thread"}
    if torch.cuda.is_available():
        devices["cuda"] = torch.cuda.get_device_name()
    lean, paper = layouts.lean_images(GREY, ACTIONS)[-1], layouts.paper_cheap(COLOUR, ACTIONS)
    works = {
        "An EPI update of the lean network": partial(update, lean, epi_loss),
        "An API update of the lean network": partial(update, lean, partial(api_loss, budget=0.3)),
        "An EPI update of the paper's cheap network": partial(update, paper, epi_loss),
        "The paper's teacher on 10 observations": teacher_call,
    }
    for name, work in works.items():
        times = (f"{work(device):.2f} ms on {place}" for device, place in devices.items())
        print(f"{name}: {'; '.join(times)}", flush=True)
