"""The batch samplers, and `Trainer`'s checkpoints, DDP and mixed precision."""

import json
import os
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gemzsl import GemzslError
from gemzsl_training.engine import trainer
from gemzsl_training.engine.samplers import sample_episodes, sample_shuffled_batches
from gemzsl_training.methods.registry import get_method, load_recipe
from tests.papers import tiny

SHORT_RUN = "export=false", "train.episodes=3", "backbone.cached=false", "backbone.least_crop=0.8"


def load_weights(directory):
    """Return the network state of each final checkpoint under `directory`."""
    paths = sorted(directory.rglob("checkpoint.pt"))
    assert len(paths) == 2
    return [torch.load(path, weights_only=True)[1][0] for path in paths]


@given(st.lists(st.integers(1, 6), min_size=2, max_size=20), st.integers(1, 16), st.integers(1, 3))
def test_episode_has_requested_ways_and_shots(sizes, ways, shots):
    labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    indices = (labels > 0).nonzero()[:, 0]
    generator = torch.Generator().manual_seed(0)
    for episode in sample_episodes(indices, labels, ways, shots, 3, generator):
        classes, counts = labels[episode].unique(return_counts=True)
        assert counts.tolist() == [shots] * min(ways, len(sizes) - 1)
        assert 0 not in classes
        assert len(episode.unique()) == sum(min(shots, sizes[label]) for label in classes)


@given(st.integers(1, 100), st.integers(1, 40))
def test_shuffled_batches_cover_each_image_once_with_no_short_batch(image_count, batch_size):
    generator = torch.Generator().manual_seed(0)
    batches = sample_shuffled_batches(torch.arange(image_count), batch_size, generator)
    assert sorted(torch.cat(batches).tolist()) == list(range(image_count))
    assert min(map(len, batches)) >= min(batch_size, image_count)


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("gem-paper-cub", SHORT_RUN),
        ("vse-paper-cub", ("export=false", "train.epochs=2", "backbone.side=32")),
    ],
)
def test_resumed_run_equals_uninterrupted_run(toy_data, tmp_path, monkeypatch, name, overrides):
    expected = tiny.run_recipe(toy_data, tmp_path / "uninterrupted", name, *overrides)
    save_checkpoint, saved_epochs = trainer._save_checkpoint, []

    def save_and_interrupt(path, epoch, components):
        save_checkpoint(path, epoch, components)
        saved_epochs.append(epoch)
        if len(saved_epochs) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "_save_checkpoint", save_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        tiny.run_recipe(toy_data, tmp_path / "resumed", name, *overrides)
    assert tiny.run_recipe(toy_data, tmp_path / "resumed", name, *overrides) == expected
    assert saved_epochs == [1, 2, 1, 2]
    torch.testing.assert_close(
        load_weights(tmp_path / "resumed"), load_weights(tmp_path / "uninterrupted"), rtol=0, atol=0
    )


# torchrun's default TCPStore listens on all interfaces. This script gives it one on loopback.
TORCHRUN_SCRIPT = """
import socket, sys, psutil
from torch.distributed import TCPStore, run
listener = socket.create_server(("127.0.0.1", 0))
host, port = listener.getsockname()
options = {"multi_tenant": True, "master_listen_fd": listener.detach(), "wait_for_workers": False}
store = TCPStore(host, port, is_master=True, **options)
run.main([f"--master-addr={host}", f"--master-port={port}", *sys.argv[1:]])
sockets = psutil.Process().net_connections()
assert {entry.laddr.ip for entry in sockets if entry.status == "LISTEN"} == {host}
"""


def test_two_torchrun_processes_match_single_process(toy_data, tmp_path):
    # ConvNeXt has no batch norm, whose statistics differ by rank. A batch of 15 shards unevenly.
    overrides = *SHORT_RUN, "backbone.name=timm/test_convnext", "backbone.frozen_through=stem"
    overrides += "train.batch=15", "train.shots=3", "classifier.learn_sigma=true"
    expected = tiny.run_recipe(toy_data, tmp_path / "one", "gem-paper-cub", *overrides)
    command = [sys.executable, "-c", TORCHRUN_SCRIPT, "--nproc-per-node=2"]
    command += ["-m", "gemzsl", "train", toy_data, f"--output={tmp_path / 'model'}"]
    command += ["--recipe=gem-paper-cub", "--device=cpu", f"--cache={tmp_path / 'two'}"]
    command += [f"--set={override}" for override in (*tiny.GEM_OVERRIDES, *overrides)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | loopback)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["sigma"] == pytest.approx(expected["sigma"], abs=2e-3)
    assert result.stderr.count("GEM-ZSL, epoch 2 of 2: classification") == 1
    torch.testing.assert_close(
        load_weights(tmp_path / "two"), load_weights(tmp_path / "one"), rtol=1e-3, atol=1e-4
    )


def test_frozen_recipe_rejects_torchrun(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(GemzslError, match="one process"):
        get_method(load_recipe("vse", [], 0))


@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.half)])
def test_autocast_applies_to_backbone_only(toy_data, tmp_path, precision, dtype):
    dtypes = {torch.nn.Conv2d: set(), torch.nn.Conv1d: set()}

    def record_dtype(module, _, output):
        if module.training and type(module) in dtypes:
            dtypes[type(module)].add(output.dtype)

    overrides = "export=false", "train.epochs=1", "train.episodes=2", "backbone.side=32"
    with torch.nn.modules.module.register_module_forward_hook(record_dtype):
        tiny.run_recipe(
            toy_data, tmp_path, "gem-paper-cub", *overrides, f"train.precision={precision}"
        )
    assert dtypes == {torch.nn.Conv2d: {dtype}, torch.nn.Conv1d: {torch.float32}}


def test_diverged_run_raises_and_saves_no_checkpoint(toy_data, tmp_path):
    with pytest.raises(GemzslError, match=r"train\.learning_rate"):
        tiny.run_recipe(toy_data, tmp_path, "gem-paper-cub", *SHORT_RUN, "train.learning_rate=1e30")
    assert not list(tmp_path.rglob("checkpoint.pt"))
