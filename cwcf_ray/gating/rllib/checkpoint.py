"""An RLlib checkpoint as a teacher. It is a pickle, so load only one that you trust."""

import pickle
import tempfile
from pathlib import Path
from typing import Any

import torch
import tree  # type: ignore[import-untyped]

from cwcf_ray.core.errors import CwcfError, described
from cwcf_ray.gating.policy.teacher import TorchTeacher
from cwcf_ray.storage.folder import RunFolder

_MODULE = "learner_group/learner/rl_module/default_policy"
_MARKER = "class_and_ctor_args.pkl"
_CONNECTORS = "env_runner/env_to_module_connector"
# These do nothing to an observation that is not done here too.
_PLAIN_CONNECTORS = {
    "AddObservationsFromEpisodesToBatch",
    "AddStatesFromEpisodesToBatch",
    "AddTimeDimToBatchAndZeroPad",
    "BatchIndividualItems",
    "FlattenObservations",
    "NumpyToTensor",
}


def is_checkpoint(folder: RunFolder) -> bool:
    return folder.exists(_MARKER)


def load_checkpoint(folder: RunFolder) -> TorchTeacher:
    """`folder` is an algorithm's checkpoint, or one module's."""
    from ray.rllib.core.rl_module.rl_module import RLModule

    source = folder.subfolder(_MODULE) if folder.exists(_MODULE) else folder
    with tempfile.TemporaryDirectory() as scratch:
        for name in source.list():
            if "." in name:
                Path(scratch, name).write_bytes(source.read(name))
        try:
            _check_connectors(folder)
            module: Any = RLModule.from_checkpoint(scratch)
            scores = _Scores(module)
        except CwcfError:
            raise
        except Exception as error:
            raise CwcfError(
                f"{folder} is not a single-agent RLlib checkpoint: {described(error)}"
            ) from error
    parts = [part.flatten() for part in scores.first_state]
    memory = torch.cat(parts) if parts else None
    return TorchTeacher(scores, outputs="q_values" if scores.is_q else "logits", memory=memory)


def _check_connectors(folder: RunFolder) -> None:
    if not folder.exists(_CONNECTORS):
        return
    _, options = pickle.loads(folder.read(f"{_CONNECTORS}/{_MARKER}"))["ctor_args_and_kwargs"]
    for kind, *_ in options["connectors"]:
        if (name := kind.__name__) not in _PLAIN_CONNECTORS:
            raise CwcfError(
                f"{folder} preprocesses observations with the connector {name}, which its module "
                "leaves out. Give the module and that preprocessing as a TorchTeacher."
            )


class _Scores(torch.nn.Module):
    """An RLModule as a plain one, with the parts of any recurrent state side by side."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module
        self.is_q = hasattr(module, "compute_q_values")
        self._nest = module.get_initial_state()
        self.first_state = [torch.as_tensor(part) for part in tree.flatten(self._nest)]

    def forward(self, observations: torch.Tensor, memory: torch.Tensor | None = None) -> Any:
        if memory is None:
            return self._run({"obs": observations})[0]
        flat = memory.split([part.numel() for part in self.first_state], dim=1)
        pairs = zip(flat, self.first_state, strict=True)
        state = tree.unflatten_as(self._nest, [now.reshape(-1, *was.shape) for now, was in pairs])
        scores, state = self._run({"obs": observations[:, None], "state_in": state})
        return scores[:, 0], torch.cat([part.flatten(1) for part in tree.flatten(state)], dim=1)

    def _run(self, batch: dict[str, Any]) -> tuple[Any, Any]:
        if self.is_q:
            outputs = self.module.compute_q_values(batch)
            return outputs["qf_preds"], outputs.get("state_out")
        outputs = self.module.forward_inference(batch)
        return outputs["action_dist_inputs"], outputs.get("state_out")
