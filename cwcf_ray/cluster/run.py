"""A run's life cycle, for sweeps, gates and teachers: train what its folder lacks, and report."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from rich.console import Console

from cwcf_ray.cluster.tuning.trial import Trial
from cwcf_ray.cluster.tuning.tuner import Tuning, run_trials, say_causes
from cwcf_ray.core.code_digests import CodeDigests, code_digests, differing
from cwcf_ray.core.console import say
from cwcf_ray.core.errors import CwcfError, DamagedFile, TrialsFailed
from cwcf_ray.core.text import counted, joined
from cwcf_ray.settings.cluster import ClusterSettings
from cwcf_ray.storage.checkpoints import CHECKPOINTS
from cwcf_ray.storage.folder import RunFolder
from cwcf_ray.storage.manifest import Manifest

Outcome = TypeVar("Outcome")


@dataclass
class Run:
    """Use it within `open_run`: `ask_for` trials, `train` any that are missing, and `finish`."""

    folder: RunFolder
    manifest: Manifest
    is_finished: Callable[[str], bool]
    cluster: ClusterSettings
    console: Console
    failures: dict[str, str] = field(default_factory=dict)

    def say(self, line: str) -> None:
        say(self.console, line)

    def keep(self, name: str, value: Any) -> None:
        self.manifest.keep(self.folder, name, value)

    def keep_code(self, subjects: Mapping[str, Any], users: Iterable[str], accept: bool) -> None:
        """Record the user's code, such as {"the model": model}, or refuse it if it has changed.

        It may change until one of the trials that use it has left a result or a checkpoint.
        """
        kept = self.manifest.kept.setdefault("code", {})
        is_used = bool(self.folder.list(CHECKPOINTS)) or any(map(self.is_finished, users))
        for name, subject in subjects.items():
            now = code_digests(subject)
            if is_used and not accept:
                self._check_code(name, kept.get(name), now)
            kept[name] = now._asdict()

    def _check_code(self, name: str, kept: dict[str, Any] | None, now: CodeDigests) -> None:
        unchecked = f"so a change in {name} can't be noticed this once."
        if kept is None:
            if self.manifest.is_of_earlier_release:
                self.say(f"note: an earlier release began this run, {unchecked}")
        elif upgraded := differing(kept["versions"], now.versions):
            self.say(f"note: this run began with another version of {upgraded[0]}, {unchecked}")
        elif changed := differing(kept["parts"], now.parts):
            parts = joined([part or "the values that it is made with" for part in changed], 5)
            raise CwcfError(
                f"{self.folder} holds results from before a change in {name}: in {parts}. "
                "Undo that to resume it, or choose another --out. If the change can't alter a "
                "result, add --set accept_code_changes=true."
            )

    def forget_damaged(
        self, check: Callable[[RunFolder, str], None], mark: Callable[[str], str]
    ) -> list[str]:
        """Make each damaged trial unfinished, by removing the file `mark(key)`."""
        damaged = []
        for key in filter(self.is_finished, self.manifest.trials):
            try:
                check(self.folder, key)
            except DamagedFile as error:
                # Its advice on what to do no longer applies.
                cause = re.sub(r"(?<= is damaged).*", ".", str(error), count=1)
                self.say(f"note: {key} is trained again, as {cause}")
                self.folder.remove(mark(key))
                damaged.append(key)
        return damaged

    def ask_for(self, trials: dict[str, dict[str, Any]]) -> list[str]:
        """Add these to the manifest, which is not yet saved. Returns the keys of those missing."""
        self.manifest.trials |= trials
        missing = [key for key in trials if not self.is_finished(key)]
        finished = len(trials) - len(missing)
        done = f" ({finished} already finished)" if finished else ""
        self.say(f"{counted(len(trials), 'trial')}{done}, in {self.folder}")
        return missing

    def train(self, trials: Sequence[Trial], shared: Any, tuning: Tuning | None = None) -> None:
        """Ray must be connected. A failure is kept for `finish`, so that other trials can go on."""
        self.manifest.save(self.folder)
        failures = run_trials(self.folder, trials, shared, self.cluster, self.console, tuning)
        self.failures |= failures
        # The run ends with an error that gives the first.
        say_causes(self.console, failures, but=next(iter(self.failures.values()), None))

    def finish(self, summarise: Callable[[RunFolder], Outcome]) -> Outcome:
        """If a trial failed, the others are summarised before the `CwcfError` is raised."""
        self.manifest.save(self.folder)
        if not any(map(self.is_finished, self.manifest.trials)):
            self._raise_failures()
        summary = summarise(self.folder)
        self._raise_failures(summary)
        return summary

    def _raise_failures(self, summary: Any = None) -> None:
        for key, reason in self.failures.items():
            others = f" and {len(self.failures) - 1} more" if len(self.failures) > 1 else ""
            error = TrialsFailed(
                f"The trial {key}{others} failed. {reason.rstrip('.')}. "
                "Finished trials are kept, and the same command resumes the rest."
            )
            error.summary = summary
            raise error
