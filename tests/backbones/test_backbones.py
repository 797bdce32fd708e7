import http.server
import json
import socket
import sys
import threading
from functools import partial
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import SMALL, SPECIES, flags
from safetensors.torch import save_file

from flowers_fastai import ExportOnnx, FlowersError, load, transfer_learner
from flowers_fastai.backbones.build import build_network
from flowers_fastai.backbones.catalogue import preprocessing_for
from flowers_fastai.backbones.downloads import download
from flowers_fastai.backbones.watching import watched_modules, watching_features
from flowers_fastai.datasets.demo import draw_flower
from flowers_fastai.export.backbone_classifier import BackboneClassifier
from flowers_fastai.settings.checking import make_settings
from flowers_fastai.settings.fields import Settings
from flowers_fastai.workflow.trainer import Trainer

FAMILIES = {
    "resnetv2_18": "stages.3",
    "test_efficientnet": "blocks.4",
    "mobilenetv2_035": "blocks.5",
    "test_convnext": "stages.3",
    "test_vit": "blocks.5",
}


@pytest.mark.parametrize("backbone", FAMILIES)
def test_each_family_trains_and_exports(dls, photos, backbone):
    learn = transfer_learner(dls, backbone, views=1, weights="random", precision="fp32")
    learn.freeze_to(-2)
    learn.fit(1, 1e-4, cbs=ExportOnnx("m.onnx"))
    assert learn.prefix_cache.nbytes and learn.model.can_split
    assert next(layer.name for layer in learn.model.layers() if layer.trainable).startswith(FAMILIES[backbone])
    assert torch.allclose(learn.get_preds()[0], learn.get_preds(with_input=True)[1], atol=1e-4)
    assert load("m.onnx").heatmap(photos / "aster/0.jpg").values.shape == (7, 7)


def test_a_model_that_cannot_be_split_trains_on_the_plain_path_and_says_so(dls, capsys):
    learn = transfer_learner(dls, "xcit_nano_12_p16_224", weights="random")
    assert "plain path" in capsys.readouterr().err
    learn.freeze_to(-2)
    learn.fit(1)
    assert np.isfinite(learn.history[0].valid_loss) and not learn.prefix_cache.nbytes


def test_each_backbone_brings_its_own_preprocessing():
    assert preprocessing_for(Settings(backbone="resnetv2_50x1_bit")).mean == (0.5, 0.5, 0.5)
    assert preprocessing_for(Settings(backbone="efficientnet_b2")).size == 256
    dinov2 = preprocessing_for(Settings(backbone="dinov2"))
    assert (dinov2.size, dinov2.resize, dinov2.interpolation) == (224, 256, "bicubic")


def test_a_local_weights_file_is_loaded_or_refused():
    source = timm.create_model("test_resnet", num_classes=5)
    save_file(source.state_dict(), "own.safetensors")
    network = build_network(Settings(backbone="test_resnet", weights="own.safetensors"), 2)
    assert torch.equal(network.layer1[0].conv1.weight, source.layer1[0].conv1.weight)
    with pytest.raises(FlowersError, match="does not hold weights of resnet18"):
        build_network(Settings(backbone="resnet18", weights="own.safetensors"), 2)


def test_weights_once_fetched_need_no_network(monkeypatch):
    first = build_network(Settings(**SMALL), 2)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("went online"))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: pytest.fail("went online"))
    assert torch.equal(build_network(Settings(**SMALL), 2).conv1.weight, first.conv1.weight)


def test_a_model_as_it_is_gives_imagenet_labels_and_features(flowers, photos):
    answer = json.loads(
        flowers("predict", SMALL["backbone"], photos / "aster/0.jpg", "--format", "json", "--top", 1000).out
    )
    assert "daisy" in answer["labels"][:100] and "tench" in answer["labels"][100:]
    assert flowers("embed", photos / "aster", "--out", "f.npz", *flags(**SMALL)).status == 0
    assert np.load("f.npz")["features"].shape == (24, 512)
    assert Path(np.load("f.npz")["paths"][0]).name == "0.jpg"


def test_layers_are_listed_with_groups_and_state(flowers):
    lines = [line.split() for line in flowers("layers", "--unfreeze-last", 2).out.splitlines()[1:]]
    assert lines[0] == ["1", "conv1", "Conv2d", "early", "9,408", "frozen"]
    assert [line[1] for line in lines if line[-1] == "trainable"] == ["layer4.2.conv3", "layer4.2.bn3", "fc"]


def test_a_transformers_features_do_not_keep_its_tokens_alive():
    settings = make_settings({"backbone": "test_vit", "weights": "random", "image_size": 64, "precision": "fp32"})
    network = build_network(settings, 3).eval()
    with torch.no_grad(), watching_features(watched_modules(network)) as features:
        network(torch.zeros(2, 3, 64, 64))
    embedded = BackboneClassifier(settings).features(np.zeros((1, 64, 64, 3), np.uint8)).base
    assert all(kept.untyped_storage().nbytes() == kept.nbytes for kept in (*features, embedded))


@pytest.mark.parametrize("crop_mode", ["squash", "border"])
def test_a_backbones_own_crop_mode_is_timms(crop_mode):
    name = next(n for n in timm.list_pretrained() if timm.get_pretrained_cfg(n).crop_mode == crop_mode)
    own, how = timm.get_pretrained_cfg(name), preprocessing_for(Settings(backbone=name, image_size=64))
    theirs = timm.data.create_transform(
        64,
        crop_pct=64 / how.resize,
        crop_mode=crop_mode,
        interpolation=own.interpolation,
        mean=own.mean,
        normalize=False,
    )
    photo = draw_flower(SPECIES["poppy"], "wide").resize((400, 200))
    assert np.abs(how.crop(photo) - theirs(photo).permute(1, 2, 0).float().numpy()).mean() < 4
    assert preprocessing_for(Settings(backbone=name, resize="crop")).mode == "crop"


def test_files_that_timm_renames_are_loaded():
    source = torchvision.models.regnet_x_400mf()
    torch.save(source.state_dict(), "regnet.pth")
    network = build_network(Settings(backbone="regnetx_004_tv", weights="regnet.pth", image_size=64), 2)
    assert torch.equal(network.stem.conv.weight, source.stem[0].weight)
    source = timm.create_model("crossvit_9_240")
    renamed = {
        key.replace("pos_embed_", "pos_embed.").replace("cls_token_", "cls_token."): v
        for key, v in source.state_dict().items()
    }
    torch.save(renamed, "crossvit.pth")
    assert torch.equal(
        build_network(Settings(backbone="crossvit_9_240", weights="crossvit.pth"), 2).body.pos_embed_0,
        source.pos_embed_0,
    )


def test_a_hub_name_gives_the_model_of_its_timm_name(photos):
    by_hub, by_name = (
        load(name).predict(photos / "aster/0.jpg") for name in ("hf-hub:timm/resnet18.a1_in1k", SMALL["backbone"])
    )
    assert by_hub == by_name


def test_a_licence_is_named_where_it_matters(run, photos, flowers, monkeypatch):
    assert (
        json.loads(run.classifier.metadata["licence"]) == "apache-2.0" and "apache-2.0" in run.folder.report.read_text()
    )
    monkeypatch.setattr(Trainer, "next_step", lambda _: sys.exit(0))
    for backbone, is_said in (("convnextv2_atto", True), ("test_resnet", False)):
        result = flowers("train", photos, *flags(backbone=backbone, weights="random", image_size=32))
        assert "Plan" in result.err and ("licence of" in result.err) == is_said


@pytest.mark.parametrize(
    ("status", "code", "cause"), [(401, "GatedRepo", "gated"), (404, "RepoNotFound", "no such model"), (407, "", "407")]
)
def test_a_failed_download_gives_its_cause_and_reports_nothing(monkeypatch, status, code, cause):
    agents = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            agents.append(self.headers["User-Agent"])
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_HEAD

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        local = partial(huggingface_hub.hf_hub_download, endpoint=f"http://localhost:{server.server_port}", token=False)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", local)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 10**9)  # Too long for the HTTP client.
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", False)
        with pytest.raises(FlowersError, match=cause):
            download("someone/model", ["model.safetensors"], "")
        server.shutdown()
    assert agents and not [agent for agent in agents if "torch" in agent]
