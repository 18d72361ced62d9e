"""The networks against the paper's equations, worked by hand, and against other implementations."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from segmentation.backbones import build_backbone, padded_size
from segmentation.batches import Slices, warped_batch
from segmentation.encoder import load_encoder
from segmentation.labelled import IGNORED
from segmentation.preparation import Preparation
from segmentation.settings import PLAIN, SegmentationSettings
from segmentation.tisc import Anchoring, Logits, PointHead, Tisc, choose_points, mask_loss, total_loss
from segmentation.training import train_query
from tmjlab.errors import InputError

CPU = torch.device("cpu")


def network(size=(32, 32), classes=1, **changes):
    settings = SegmentationSettings(width=4, **changes)
    return Tisc(build_backbone(settings, 8, size), classes, 2, settings)


@pytest.mark.parametrize(("mol", "temperature"), [(0, 0.05), (1, 0.1), (2, 0.075)])
def test_anchoring_follows_the_papers_equations(mol, temperature):
    # Tokens (1, 0) and (0, 1), and attention 3/4 and 1/4: the prototype is (3, 1)/4, and its cosines (3, 1)/√10.
    anchoring, features = Anchoring(2, (0.05, 0.1)), torch.eye(2).view(1, 2, 1, 2)
    anchoring.query.data = torch.tensor([math.sqrt(2) * math.log(3), 0])
    first = 1 / (1 + math.exp(-2 / math.sqrt(10) / temperature))
    expected = [[3 / math.sqrt(10), 1 / math.sqrt(10)], [first, 0], [0, 1 - first]]
    torch.testing.assert_close(anchoring(features, torch.tensor([mol]))[0, :, 0], torch.tensor(expected))


def test_the_query_learns_to_point_at_the_disc_and_is_then_frozen():
    torch.manual_seed(0)
    slices, places = [], torch.randint(16, [40])
    for place in places:
        features, labels = torch.randn(1, 24, 4, 4) + 1, torch.zeros(1, 1, 4, 4, dtype=torch.uint8)
        features[0, :4, place // 4, place % 4] -= 5
        labels.view(-1)[place] = 1
        slices.append(Slices(labels.float(), labels, torch.ones(1, 1), torch.zeros(1), features))
    anchoring, features = Anchoring(24, (0.05, 0.1)), torch.cat([each.features for each in slices])
    assert (anchoring.similarity(features).flatten(1).argmax(1) == places).sum() < 5
    train_query(anchoring, slices, SegmentationSettings())
    assert (anchoring.similarity(features).flatten(1).argmax(1) == places).sum() > 36
    assert not anchoring.query.requires_grad


def test_a_quarter_of_the_points_are_salient_and_the_rest_uncertain():
    logits, similarity = torch.arange(64.0).view(1, 1, 8, 8) - 10.1, torch.arange(64.0).view(1, 1, 8, 8)
    settings = SegmentationSettings()
    assert set(choose_points(logits, similarity, settings)[0].tolist()) == {8, 9, 10, 11, 12, 13, 62, 63}
    assert set(choose_points(logits, None, settings)[0].tolist()) == set(range(7, 15))


def test_refinement_changes_only_its_points_and_heeds_mol():
    torch.manual_seed(0)
    net, images = network(anchoring=False).eval(), torch.randn(1, 1, 32, 32)
    assert isinstance(net.point_head, PointHead)
    for parameter in net.point_head.parameters():
        torch.nn.init.normal_(parameter)
    rough = net(images, None, torch.tensor([0]), refine=False)
    normal, limited = (net(images, None, torch.tensor([mol])) for mol in (0, 1))
    assert rough.coarse.shape[2:] == (16, 16)
    assert set((normal.final != rough.final).flatten().nonzero()[:, 0].tolist()) == set(normal.points[0].tolist())
    assert not torch.allclose(normal.final, limited.final)


def test_the_total_loss_has_the_papers_weights():
    # At logit 0 each cross-entropy is ln 2, and Dice on n true pixels is (n + 1) / (1.5 n + 1).
    ones, logits = torch.ones(1, 1, 4, 4), Logits(torch.zeros(1, 1, 4, 4), torch.zeros(1, 1, 2, 2), torch.tensor([[3]]))
    expected = (math.log(2) + 1 - 17 / 25) + 20 * math.log(2) + 0.8 * (math.log(2) + 1 - 5 / 7)
    assert total_loss(logits, ones, ones, SegmentationSettings()).item() == pytest.approx(expected, rel=1e-5)


def test_unknown_pixels_teach_nothing():
    logits, known = torch.randn(2, 1, 4, 4, requires_grad=True), torch.tensor([1.0, 0]).view(2, 1, 1, 1)
    mask_loss(logits, torch.ones(2, 1, 4, 4), known.expand_as(logits)).backward()
    assert logits.grad[0].all()
    assert not logits.grad[1].any()


@pytest.mark.parametrize("name", ["dynunet", "swinunetr"])
def test_the_plain_backbones_are_monais(name):
    from monai.networks.nets import DynUNet, SwinUNETR

    torch.manual_seed(0)
    ours = build_backbone(SegmentationSettings(backbone=name, width=4), 8, (64, 64))
    torch.manual_seed(0)
    if name == "dynunet":
        theirs = DynUNet(2, 1, 1, [3] * 4, [1, 2, 2, 2], [2] * 3, filters=[4, 8, 16, 32])
    else:
        theirs = SwinUNETR(1, 1, feature_size=12, spatial_dims=2)
    theirs.out = theirs.output_block = torch.nn.Identity()
    images = torch.randn(1, 1, 64, 64)
    torch.testing.assert_close(ours.decode(ours.encode(images)), theirs(images))


@pytest.mark.parametrize("name", ["unet", "dynunet", "swinunetr", "unetr", "two-hospital"])
def test_every_weight_of_every_backbone_is_trained_and_any_size_is_taken(name):
    size = [padded_size(each, 8, name) for each in (20, 37)]
    net, mol = network(tuple(size), 2, backbone=name), torch.tensor([0, 1])

    def logits(rows, columns):
        anchors = torch.randn(2, 3, rows // 8, columns // 8) if net.settings.anchoring else None
        return net(torch.randn(2, 1, rows, columns), anchors, mol)

    total_loss(logits(*size), torch.ones(2, 2, *size), torch.ones(2, 2, *size), net.settings).backward()
    idle = {key for key, each in net.named_parameters() if each.grad is None and "cross_attn" not in key}
    assert idle <= {"anchoring.query"}
    assert logits(96, 64).final.shape == (2, 2, 96, 64)


def test_baselines_take_their_recipe_and_refuse_tiscs_parts():
    recipe = SegmentationSettings(backbone="two-hospital")
    assert (recipe.epochs, recipe.learning_rate, recipe.anchoring) == (300, 0.001, False)
    with pytest.raises(ValueError, match="baseline"):
        SegmentationSettings(backbone="unetr", refinement=True)


@given(st.integers(0, 999), st.sampled_from([(48, 48), (64, 48), (48, 72)]))
def test_image_target_and_anchor_move_together(seed, size):
    torch.manual_seed(seed)
    net, labels = network(grey_jitter=0, temperatures=(1e3, 1e3)), torch.zeros(1, 1, *size, dtype=torch.uint8)
    top, left = size[0] // 16 * 8 - 8, size[1] // 16 * 8 - 8
    labels[..., top : top + 16, left : left + 16] = 1
    features = torch.nn.functional.avg_pool2d(labels.float(), 8).expand(-1, 2, -1, -1)
    one = Slices(labels.float(), labels, torch.ones(1, 1), torch.tensor([0]), features)
    canvas = Preparation(plane="sagittal", pixel_mm=1, stride_px=8, canvas_px=(64, 80))
    batch = warped_batch([one], net, canvas, CPU)

    def centre(maps, stride):
        grid = torch.stack(torch.meshgrid(*(torch.arange(each) + 0.5 for each in maps.shape), indexing="ij"))
        return stride * (grid * maps).sum((1, 2)) / maps.sum()

    assert 0.75 < batch.targets.sum() / 256 < 1.33
    torch.testing.assert_close(centre(batch.images[0, 0], 1), centre(batch.targets[0, 0], 1), atol=0.1, rtol=0)
    torch.testing.assert_close(centre(batch.anchors[0, 1], 8), centre(batch.targets[0, 0], 1), atol=1, rtol=0)


def test_ignored_pixels_and_untraced_classes_have_no_weight():
    labels = torch.zeros(1, 1, 16, 16, dtype=torch.uint8)
    labels[..., :4] = IGNORED
    one = Slices(labels.float(), labels, torch.tensor([[True, False]]), torch.tensor([0]), torch.empty(1, 0, 1, 1))
    canvas = Preparation(plane="sagittal", pixel_mm=1, stride_px=8, canvas_px=(16, 16))
    known = warped_batch([one], network(augment=False, **PLAIN), canvas, CPU).known
    torch.testing.assert_close(known[0], torch.stack([(labels[0, 0] == 0).float(), torch.zeros(16, 16)]))


def test_a_checkpoint_in_meddinov3s_layout_gives_the_tokens_of_transformers_dinov3(tmp_path):
    from transformers import DINOv3ViTConfig, DINOv3ViTModel

    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 512, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = DINOv3ViTModel(DINOv3ViTConfig(num_register_tokens=4, query_bias=False, value_bias=False, **sizes))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    model.save_pretrained(tmp_path / "hub")
    renamed = {
        "embeddings.patch_embeddings": "patch_embed.proj",
        "embeddings.register": "storage",
        "embeddings.": "",
        "model.layer.": "layer.",
        "layer.": "blocks.",
        "attention.o_proj": "attn.proj",
        "layer_scale": "ls",
        "lambda1": "gamma",
        "up_proj": "fc1",
        "down_proj": "fc2",
    }
    weights = model.state_dict()
    for old, new in renamed.items():
        weights = {name.replace(old, new): values for name, values in weights.items()}
    weights["blocks.0.attn.qkv.weight"] = torch.cat([weights.pop(f"blocks.0.attention.{n}_proj.weight") for n in "qkv"])
    weights["rope_embed.periods"] = torch.ones(16)
    heads = {"dino_head.mlp.0.weight": torch.ones(1), "ibot_head.mlp.0.weight": torch.ones(1)}
    save_file({f"backbone.{name}": each for name, each in weights.items()} | heads, tmp_path / "model.safetensors")

    images = torch.randn(3, 1, 48, 32)
    encoders = [load_encoder(str(path), CPU, mixed_precision=False) for path in (tmp_path, tmp_path / "hub")]
    assert load_encoder(str(tmp_path / "hub" / "model.safetensors"), CPU).card.sha256 == encoders[1].card.sha256
    own, hub = (each.features(images, 16, range(3), neighbours=False) for each in encoders)
    assert own.shape == (3, 128, 3, 2)
    torch.testing.assert_close(own, hub, atol=2e-3, rtol=2e-3)
    mixed = encoders[0].features(images, 16, [0, 1], neighbours=True)
    expected = torch.stack([3 * own[0] + own[1], own[0] + 2 * own[1] + own[2]]) / 4
    torch.testing.assert_close(mixed, expected, atol=2e-3, rtol=2e-3)
    reduced = load_encoder(str(tmp_path), CPU).features(images, 16, range(3), neighbours=False)
    torch.testing.assert_close(reduced, own, atol=0.15, rtol=0)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_an_encoder_file_runs_no_code_and_a_missing_one_is_not_replaced(tmp_path):
    with pytest.raises(InputError, match="No other model"):
        load_encoder(str(tmp_path), CPU)
    torch.save({"teacher": Payload(tmp_path / "ran")}, tmp_path / "model.pth")
    with pytest.raises(InputError, match="Convert it"):
        load_encoder(str(tmp_path / "model.pth"), CPU)
    with pytest.raises(InputError, match="not the weights"):
        load_encoder(str((tmp_path / "model.pth").rename(tmp_path / "model.safetensors")), CPU)
    assert not (tmp_path / "ran").exists()
