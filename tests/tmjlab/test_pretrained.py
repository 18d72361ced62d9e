import json

import pytest
import safetensors.torch
import torch
from transformers import Dinov2Config, Dinov2Model

from tmjlab.errors import InputError
from tmjlab.pretrained import load_dino


@pytest.fixture
def folder(tmp_path):
    Dinov2Model(Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)).save_pretrained(tmp_path)
    return tmp_path


def configure(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_config_cannot_name_a_pickle(folder):
    torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / "adapter_model.bin")
    configure(folder, transformers_weights="adapter_model.bin")
    with pytest.raises(InputError, match="not the weights"):
        load_dino(folder)


def test_a_config_cannot_choose_the_code_of_its_attention(folder):
    configure(folder, attn_implementation="eager")
    assert load_dino(folder).config._attn_implementation == "sdpa"


def test_missing_weights_are_not_left_random(folder):
    configure(folder, num_hidden_layers=2)
    with pytest.raises(InputError, match="it lacks"):
        load_dino(folder)
