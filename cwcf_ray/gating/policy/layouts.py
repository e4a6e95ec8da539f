"""The shapes of the networks, as plain data that a file can hold."""

import math
from typing import Literal, NamedTuple

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.settings.base import Frozen
from cwcf_ray.settings.gate import Size

# The paper's cheap network costs about a sixth of its teacher.
CHEAP_FRACTION = 1 / 6
_SMALLEST_IMAGE = 20


class Convolution(NamedTuple):
    """The first one's size and stride count the pixels that are skipped too."""

    filters: int
    size: int
    stride: int = 1
    padded: bool = False
    pooled: bool = False


class Layout(Frozen):
    """Shared layers under two heads: the actions' logits, and one number."""

    observation: tuple[int, ...]
    # What an exported model takes.
    dtype: Literal["uint8", "float32"] = "float32"
    actions: int
    # How much is read: an image's last channels, or a vector's first entries.
    reads: int
    # Whether those channels are two frames, of which the older is replaced by their difference.
    motion: bool = False
    # Of an image, only every so many rows and columns are read.
    pixel_steps: tuple[int, int] = (1, 1)
    convolutions: tuple[Convolution, ...] = ()
    shared: tuple[int, ...] = ()
    # The hidden layers of each head.
    heads: tuple[int, ...] = ()

    @property
    def input_shape(self) -> tuple[int, ...]:
        if not self.convolutions:
            return (self.reads,)
        sides = zip(_image(self.observation)[1:], self.pixel_steps, strict=True)
        return (self.reads, *(math.ceil(side / step) for side, step in sides))


def is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) in (2, 3) and min(_image(shape)[1:]) >= _SMALLEST_IMAGE


def channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] < shape[0]


def channels_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and not channels_last(shape)


def lean_images(shape: tuple[int, ...], actions: int, width: int | None = None) -> list[Layout]:
    """From the slowest to the fastest. Each reads the last frame and its change.

    The first layer sees each pixel only once. Filters come in sixteens, as onnxruntime computes
    that many in the time of fewer. Dense weights come from memory at each step, so they are few.
    """
    channels, frame = _image(shape)[0], _frame_channels(shape)
    fine, coarse = (max(2, min(_image(shape)[1:]) // across) for across in (21, 14))
    sizes = [
        (fine, Convolution(32, 4, stride=2), 128),
        (coarse, Convolution(16, 4, stride=2), 96),
    ]
    return [
        Layout(
            observation=shape,
            actions=actions,
            reads=min(channels, 2 * frame),
            motion=channels > frame,
            convolutions=(Convolution(16, size=patch, stride=patch), second),
            shared=(width or usual,),
        )
        for patch, second, usual in sizes
    ]


def shrunk(full: Layout, size: Size) -> Layout:
    """It reads the same part of an observation, so one set of demonstrations serves every size."""
    if size == "full":
        return full
    changes: dict[str, object]
    if not full.convolutions:
        width = full.shared[0]
        small, tiny = (math.ceil(width / 4),) * 2, (math.ceil(width / 8),)
        return full.model_copy(update={"shared": small if size == "small" else tiny})
    side = min(_image(full.observation)[1:])
    if size == "small":
        # Most of a lean network's time goes on reading pixels, and whole rows are quick to skip.
        patch = 2 * max(1, side // 28)
        layers = Convolution(16, patch, patch), Convolution(16, 4, stride=2)
        changes = {"pixel_steps": (2, 1), "convolutions": layers, "shared": (48,)}
    else:
        patch = 2 * max(1, side // 12)
        layer = Convolution(16, patch, patch)
        changes = {"pixel_steps": (2, 2), "convolutions": (layer,), "shared": (16,)}
    return full.model_copy(update=changes | {"heads": ()})


def dense(shape: tuple[int, ...], actions: int, width: int, reads: int | None = None) -> Layout:
    reads = reads or math.prod(shape)
    return Layout(observation=shape, actions=actions, reads=reads, shared=(width, width))


def width_for(teacher_multiplications: int, reads: int, actions: int) -> int:
    """The widest `dense` layout, within reason, that is as cheap as the paper's cheap network."""
    others = reads + actions + 1
    allowed = teacher_multiplications * CHEAP_FRACTION
    return max(4, min(256, int((math.sqrt(others**2 + 4 * allowed) - others) / 2)))


def paper_teacher(shape: tuple[int, ...], actions: int) -> Layout:
    _require_image(shape)
    layers = [(32, 5, True), (32, 5, True), (64, 4, True), (64, 3, False)]
    return Layout(
        observation=shape,
        actions=actions,
        reads=_image(shape)[0],
        convolutions=tuple(Convolution(n, size, 1, True, pooled) for n, size, pooled in layers),
        shared=(512,),
    )


def paper_cheap(shape: tuple[int, ...], actions: int) -> Layout:
    """Reads only the last frame."""
    _require_image(shape)
    return Layout(
        observation=shape,
        actions=actions,
        reads=_frame_channels(shape),
        convolutions=(Convolution(16, 5, pooled=True),) * 2,
        heads=(128,),
    )


def _require_image(shape: tuple[int, ...]) -> None:
    if not is_image(shape):
        raise CwcfError(f"The paper's networks read images, not observations of shape {shape}.")


def _frame_channels(shape: tuple[int, ...]) -> int:
    """Three for a stack of colour frames, and one for a grey stack."""
    return 1 if _image(shape)[0] % 3 else 3


def _image(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Channels, height and width."""
    if len(shape) == 2:
        return (1, *shape)
    return (shape[2], *shape[:2]) if channels_last(shape) else shape
