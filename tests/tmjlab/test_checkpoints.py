import pytest
import torch

from tmjlab.errors import InputError
from tmjlab.training import Checkpoint, autocast


def start(path, identity="run", seed=0):
    torch.manual_seed(seed)
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.Dropout())
    network.to(memory_format=torch.channels_last)
    return Checkpoint(path, network, torch.optim.AdamW(network.parameters(), fused=True), identity)


def advance(run, steps):
    for _ in range(steps):
        with autocast(torch.device("cpu")):
            loss = (run.network(torch.randn(2, 3, 8, 8)) - 1).square().mean()
        run.optimiser.zero_grad()
        loss.backward()
        run.optimiser.step()


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    unbroken = start(tmp_path / "checkpoint.safetensors")
    assert unbroken.resume() == 0
    advance(unbroken, 3)
    unbroken.save(3)
    advance(unbroken, 3)

    resumed = start(unbroken.path, seed=1)
    assert resumed.resume() == 3
    advance(resumed, 3)
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict(), rtol=0, atol=0)


def test_another_runs_checkpoint_and_a_damaged_one_are_refused(tmp_path):
    path = tmp_path / "checkpoint.safetensors"
    start(path).save(1)
    with pytest.raises(InputError, match="other data or settings"):
        start(path, "another").resume()
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="damaged"):
        start(path).resume()
