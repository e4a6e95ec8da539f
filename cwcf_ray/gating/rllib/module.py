"""Our networks as an RLlib module. Stored checkpoints name this class by its path."""

from typing import Any

from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule

from cwcf_ray.gating.policy.layouts import Layout
from cwcf_ray.gating.policy.network import Network


class LayoutModule(TorchRLModule, ValueFunctionAPI):
    def setup(self) -> None:
        config: Any = self.model_config
        self.network = Network(Layout.model_validate(config["layout"]))
        self.network.scale *= config["scale"]

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        return {Columns.ACTION_DIST_INPUTS: self.network.policy(self._embed(batch))}

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> dict[str, Any]:
        hidden = self._embed(batch)
        return {Columns.ACTION_DIST_INPUTS: self.network.policy(hidden), Columns.EMBEDDINGS: hidden}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Any:
        return self.network.number(self._embed(batch) if embeddings is None else embeddings)[:, 0]

    def _embed(self, batch: dict[str, Any]) -> Any:
        return self.network.embed(self.network.view(batch[Columns.OBS]))
