"""States, each with the teacher's outputs for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow
import safetensors.numpy

from cwcf_ray.core import formats
from cwcf_ray.core.arrays import Floats, Ints
from cwcf_ray.gating.policy.teacher import Observations

_MAX_HELD_OUT = 2048


@dataclass(frozen=True)
class Demonstrations:
    # Only what the cheap network reads of each observation.
    views: Observations
    # The teacher's logits or Q-values, with illegal actions masked.
    outputs: Floats

    def __len__(self) -> int:
        return len(self.outputs)

    def take(self, rows: Ints) -> "Demonstrations":
        return Demonstrations(self.views[rows], self.outputs[rows])

    @staticmethod
    def join(parts: Sequence["Demonstrations"]) -> "Demonstrations":
        return Demonstrations(
            np.concatenate([part.views for part in parts]),
            np.concatenate([part.outputs for part in parts]),
        )


class DemonstrationPool:
    """Demonstrations as they came, batch by batch. Joining them would double the memory."""

    def __init__(self, parts: Sequence[Demonstrations] = ()) -> None:
        self.parts: list[Demonstrations] = []
        self._training: list[Ints] = []
        self._held_out: list[Ints] = []
        self.extend(parts)

    def extend(self, parts: Sequence[Demonstrations]) -> None:
        for part in parts:
            rows = np.random.default_rng(len(self.parts)).permutation(len(part))
            held_out = min(len(part) // 10, _MAX_HELD_OUT)
            self.parts.append(part)
            self._held_out.append(rows[:held_out])
            self._training.append(rows[held_out:])

    def sample(self, count: int, random: np.random.Generator) -> Demonstrations:
        """Training states, drawn uniformly."""
        return self._draw(self._training, count, random)

    def held_out(self) -> Demonstrations:
        """States that are never trained on."""
        pools = self._held_out if any(map(len, self._held_out)) else self._training
        return self._draw(pools, _MAX_HELD_OUT, np.random.default_rng(0))

    def _draw(self, pools: list[Ints], count: int, random: np.random.Generator) -> Demonstrations:
        sizes = np.array([len(pool) for pool in pools])
        counts = random.multinomial(count, sizes / sizes.sum())
        drawn = zip(self.parts, pools, counts, strict=True)
        return Demonstrations.join([part.take(random.choice(p, n)) for part, p, n in drawn if n])


def dump_demonstrations(states: Demonstrations) -> bytes:
    # Game frames shrink many times over.
    packed = pyarrow.compress(np.ascontiguousarray(states.views).data, "zstd", asbytes=True)
    arrays = {
        "packed": np.frombuffer(packed, np.uint8),
        "first": np.ascontiguousarray(states.views[0]),
        "outputs": np.ascontiguousarray(states.outputs),
    }
    return safetensors.numpy.save(arrays)


def parse_demonstrations(content: bytes, name: str) -> Demonstrations:
    with formats.GATING_RESULTS.reading(name, "Remove the folder that it is in."):
        arrays = safetensors.numpy.load(content)
        first, outputs = arrays["first"], arrays["outputs"]
        views = pyarrow.decompress(arrays["packed"].data, first.nbytes * len(outputs), "zstd")
    return Demonstrations(np.frombuffer(views, first.dtype).reshape(-1, *first.shape), outputs)
