import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from datashield_lint.models.labels import NO_LOSS, TokenRow
from datashield_lint.models.loading import ModelRef
from datashield_lint.training.lora import train_adapter
from datashield_lint.training.settings import Settings, TrainingError
from datashield_lint.training.trainer import MaskedTrainer, Watcher

SETTINGS = Settings(learning_rate=1e-2, batch_size=2, checkpoint_every=2)


def row(targets):
    reply = [100 + (index * targets) % 97 for index in range(targets)]
    return TokenRow([1, 5, 6, *reply], [NO_LOSS] * 3 + reply)


def weights(folder):
    return torch.cat(
        [w.flatten() for w in load_file(folder / "adapter_model.safetensors").values()]
    )


def record(folder):
    return json.loads((folder / "datashield_training.json").read_text())


def interrupt_at(monkeypatch, step):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(Watcher, "on_step_end", on_step_end)


def test_accumulation_gives_the_gradient_of_the_whole_batch(toy, tmp_path, monkeypatch):
    gradients = []
    clip = MaskedTrainer._clip_grad_norm

    def keep(self, model):
        gradients.append(
            torch.cat([p.grad.flatten() for p in model.parameters() if p.requires_grad])
        )
        return clip(self, model)

    monkeypatch.setattr(MaskedTrainer, "_clip_grad_norm", keep)
    for name, changes in {
        "whole": {},
        "accumulated": {"batch_size": 1, "gradient_accumulation": 2},
        "recomputed": {"gradient_checkpointing": True},
    }.items():
        settings = replace(SETTINGS, **changes)
        train_adapter([row(2), row(200)], ModelRef(str(toy())), tmp_path / name, settings)
    whole, *others = gradients
    assert len(others) == 2
    for other in others:
        assert (other - whole).norm() < 0.02 * whole.norm()


@pytest.mark.parametrize("family", ["llama", "gpt2"])
def test_an_interrupted_run_resumes_to_the_same_weights(toy, tmp_path, monkeypatch, capsys, family):
    rows, model = [row(n) for n in range(1, 8)], ModelRef(str(toy(family)))
    settings = replace(SETTINGS, epochs=2, dropout=0.1)
    whole = train_adapter(rows, model, tmp_path / "whole", settings)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 7)
        train_adapter(rows, model, tmp_path / "cut", settings)
    with pytest.raises(TrainingError, match="differs in tokens_sha256, seed"):
        train_adapter(rows[1:], model, tmp_path / "cut", replace(settings, seed=1))
    if family == "gpt2":  # As if killed while it wrote the last checkpoint.
        (tmp_path / "cut/datashield_checkpoints/checkpoint-6/trainer_state.json").write_text("{")

    assert train_adapter(rows, model, tmp_path / "cut", settings, overwrite=True) == whole
    assert f"after step {4 if family == 'gpt2' else 6} of 8" in capsys.readouterr().err
    assert torch.equal(weights(tmp_path / "cut"), weights(tmp_path / "whole"))
    assert not (tmp_path / "cut/datashield_checkpoints").exists()


def test_the_seed_changes_the_result_and_an_adapter_is_not_replaced_unasked(toy, tmp_path):
    rows, model = [row(3), row(4)], ModelRef(str(toy()))
    train_adapter(rows, model, tmp_path, SETTINGS)
    first = weights(tmp_path)
    with pytest.raises(TrainingError, match="--overwrite"):
        train_adapter(rows, model, tmp_path, SETTINGS)
    train_adapter(rows, model, tmp_path, replace(SETTINGS, seed=1), overwrite=True)
    assert not torch.equal(first, weights(tmp_path))


def test_a_run_that_diverges_saves_nothing(toy, tmp_path):
    model = ModelRef(str(toy()))
    for rows, cause in (([row(3)] * 6, "not finite at step 2"), ([row(3)], "weights are not")):
        with pytest.raises(TrainingError, match=cause):
            train_adapter(rows, model, tmp_path, replace(SETTINGS, learning_rate=float("inf")))
        assert not list(tmp_path.glob("adapter*"))


def test_rows_with_no_target_are_an_error_not_a_loss_of_zero(toy, tmp_path):
    with pytest.raises(TrainingError, match="none of the 2 rows"):
        train_adapter([row(0), TokenRow([5], [5])], ModelRef(str(toy())), tmp_path, SETTINGS)


KILL_AT_STEP_5 = """
import os, signal
from datashield_lint.cli.main import main
from datashield_lint.training.trainer import Watcher

Watcher.on_step_end = lambda _, args, state, control, **__: (
    os.kill(os.getpid(), signal.SIGKILL) if state.global_step == 5 else None
)
main()
"""


@pytest.fixture
def command(toy, chats):
    data = chats([(f"Count to {n}.", "one " * n**2) for n in range(1, 9)])
    return [
        "train",
        str(data),
        "--model",
        str(toy()),
        "--defence",
        "none",
        "--learning-rate",
        "0.01",
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_command_resumes_to_the_same_weights(cli, command, tmp_path):
    command += ["--batch-size", "1", "--checkpoint-every", "2", "-o"]
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    killed = [sys.executable, "-c", KILL_AT_STEP_5, *command, tmp_path / "cut"]
    assert subprocess.run(killed, env=os.environ | threads).returncode == -signal.SIGKILL
    assert "Resuming after step 4 of 8" in cli(*command, tmp_path / "cut").stderr
    assert cli(*command, tmp_path / "whole").exit_code == 0
    assert torch.equal(weights(tmp_path / "cut"), weights(tmp_path / "whole"))


@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_processes_give_the_adapter_of_one(cli, command, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    two = subprocess.run(
        [*launch, "-m", "datashield_lint", *command, "--batch-size", "2", "-o", tmp_path / "two"],
        env=os.environ | {"DATASHIELD_DEVICE": "cpu", "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert two.returncode == 0, two.stderr
    assert two.stdout.count("Saved the adapter") == 1
    assert cli(*command, "--batch-size", "4", "-o", tmp_path / "one").exit_code == 0
    one, both = record(tmp_path / "one"), record(tmp_path / "two")
    assert both["run"]["processes"] == 2
    assert both["result"]["losses"] == pytest.approx(one["result"]["losses"], rel=2e-3)
    assert (weights(tmp_path / "two") - weights(tmp_path / "one")).abs().median() < 1e-4
