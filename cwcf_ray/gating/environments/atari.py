"""Atari games: the paper's preprocessing by default, or that of your own teacher."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from numpy.typing import NDArray

from cwcf_ray.core.errors import CwcfError
from cwcf_ray.core.text import suggestion

Pixels: TypeAlias = NDArray[np.uint8]


def require_atari() -> None:
    if not (find_spec("ale_py") and find_spec("PIL")):
        raise CwcfError("Atari needs an extra. In the project's folder: pip install '.[atari]'")


def paper_picture(screen: Pixels) -> Pixels:
    """The whole screen in colour, at 84 x 84."""
    from PIL import Image

    resized = Image.fromarray(screen).resize((84, 84), Image.Resampling.BILINEAR)
    return np.asarray(resized).transpose(2, 0, 1)


class Atari(gymnasium.Env[Pixels, int]):
    """One game, with raw rewards, all lives and the minimal action set.

    An action is held for a number of frames drawn from `hold`. `picture` turns the last RGB
    screen, or with `merge` the maximum of the last two, into channels x height x width. An
    observation joins the last `stack` pictures, oldest first, with black before the first.
    An episode starts with up to `idle` frames of no action, and then a step of each action in
    `opening`. With a chance of `sticky`, a frame repeats the action of the one before it.
    """

    def __init__(
        self,
        game: str,
        *,
        picture: Callable[[Pixels], Pixels] = paper_picture,
        stack: int = 4,
        hold: Sequence[int] = (2, 3, 4),
        merge: bool = False,
        idle: int = 0,
        opening: Sequence[int] = (),
        sticky: float = 0.0,
    ) -> None:
        if not 0 <= sticky < 1:
            raise CwcfError(f"`sticky` is a chance, of at least 0 and under 1, not {sticky!r}.")
        require_atari()
        from ale_py import ALEInterface, LoggerMode, roms

        games = roms.get_all_rom_ids()
        if game not in games:
            raise CwcfError(f"There is no Atari game {game!r}.{suggestion(game, games)}")
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self._ale: Any = ALEInterface()
        self._ale.setInt("random_seed", 0)
        self._ale.setFloat("repeat_action_probability", 0.0)
        self._ale.loadROM(str(roms.get_rom_path(game)))
        # ale-py's own environment reloads the ROM to reseed, which costs as much as 200 steps.
        self._power_on = self._ale.cloneState(include_rng=True)
        self._actions = self._ale.getMinimalActionSet()
        self._picture, self._hold, self._merge, self._idle = picture, hold, merge, idle
        self._opening, self._sticky, self._button = opening, sticky, self._actions[0]
        channels, *sides = picture(self._ale.getScreenRGB()).shape
        self._frames = np.zeros((stack * channels, *sides), np.uint8)
        self.observation_space = gymnasium.spaces.Box(0, 255, self._frames.shape, np.uint8)
        self.action_space = gymnasium.spaces.Discrete(len(self._actions))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Pixels, dict[str, Any]]:
        super().reset(seed=seed)
        self._ale.restoreState(self._power_on)
        self._ale.reset_game()
        for _ in range(self.np_random.integers(self._idle + 1)):
            self._ale.act(0)
        self._button = self._actions[0]
        for action in self._opening:
            self.step(action)
        self._frames = np.zeros_like(self._frames)
        return self._push(self._ale.getScreenRGB()), {}

    def step(self, action: int) -> tuple[Pixels, float, bool, bool, dict[str, Any]]:
        button = self._actions[action]
        frames = self._hold[int(self.np_random.integers(len(self._hold)))]
        reward = sum(self._press(button) for _ in range(frames - 1))
        earlier = self._ale.getScreenRGB() if self._merge else None
        reward += self._press(button)
        screen = self._ale.getScreenRGB()
        if earlier is not None:
            np.maximum(screen, earlier, out=screen)
        return self._push(screen), float(reward), self._ale.game_over(), False, {}

    def _press(self, button: Any) -> int:
        # Not left to the emulator, whose generator is the same in every episode here.
        if not self._sticky or self.np_random.random() >= self._sticky:
            self._button = button
        reward: int = self._ale.act(self._button)
        return reward

    def _push(self, screen: Pixels) -> Pixels:
        picture = self._picture(screen)
        self._frames = np.concatenate([self._frames[len(picture) :], picture])
        return self._frames
