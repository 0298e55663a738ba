"""The output folder of a run: its checkpoints while it lasts, then its adapter."""

import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from datashield_lint.files import write_text
from datashield_lint.training.settings import TrainingError

RECORD = "datashield_training.json"
RECORD_VERSION = 1
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = path / "datashield_checkpoints"
        self._plan = self.checkpoints / "plan.json"

    def check_free(self, overwrite: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise TrainingError(f"{self.path} is a file, and an adapter needs a folder")
        if (self.path / ADAPTER_CONFIG).exists() and not (overwrite or self._plan.exists()):
            raise TrainingError(f"{self.path} holds an adapter already; --overwrite replaces it")

    def begin(self, plan: Mapping[str, Any], overwrite: bool) -> None:
        """Keep the checkpoints of an unfinished run only if it is the same run."""
        if self.last_checkpoint():
            earlier = json.loads(self._plan.read_bytes())
            changed = [name for name in plan if plan[name] != earlier.get(name)]
            if not changed:
                return
            if not overwrite:
                raise TrainingError(
                    f"{self.path} holds an unfinished run that differs in {', '.join(changed)}; "
                    "repeat its command to resume it, or start again with --overwrite"
                )
        shutil.rmtree(self.checkpoints, ignore_errors=True)
        write_text(self._plan, json.dumps(plan))

    def last_checkpoint(self) -> Path | None:
        """The Trainer writes its state last, so a checkpoint with a readable one is whole."""
        whole = {}
        for state in self.checkpoints.glob("checkpoint-*/trainer_state.json"):
            with suppress(ValueError):
                whole[json.loads(state.read_bytes())["global_step"]] = state.parent
        return whole[max(whole)] if whole else None

    def finish(self, adapter: Any, record: Mapping[str, Any]) -> None:
        staged = self.checkpoints / "final"
        adapter.save_pretrained(staged, save_embedding_layers=False)
        write_text(staged / RECORD, json.dumps({"version": RECORD_VERSION, **record}, indent=2))
        # Without its config a folder does not load, so half an adapter is never used.
        (self.path / ADAPTER_CONFIG).unlink(missing_ok=True)
        for name in (ADAPTER_WEIGHTS, RECORD, ADAPTER_CONFIG):
            (staged / name).replace(self.path / name)
        shutil.rmtree(self.checkpoints)
