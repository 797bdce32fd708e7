"""OpenVINO and OpenCV either give ONNX Runtime's answers, or none."""

import os
import tarfile
from pathlib import Path

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Otherwise the import itself is reported.

import cv2
import numpy as np
import onnx
import openvino
import pytest
from helpers import ROOT
from onnx.reference import ReferenceEvaluator

from flowers_fastai.export import graph, tracing, writer
from flowers_fastai.export.portable import portable_model
from flowers_fastai.inference.onnx_classifier import OnnxClassifier
from flowers_fastai.inference.runtime import onnxruntime
from flowers_fastai.photos.preprocessing import Preprocessing


def in_onnxruntime(content, images):
    session = onnxruntime.InferenceSession(content)
    return [session.run(None, {"image": image[None]}) for image in images]


def in_openvino(content, images):
    core = openvino.Core()
    model = core.compile_model(core.read_model(content), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return [model(image[None]).to_tuple() for image in images]


def in_opencv(content, images):
    net, results = cv2.dnn.readNetFromONNX(np.frombuffer(content, np.uint8)), []
    names = [output.name for output in onnx.load_from_string(content).graph.output]
    for image in images:
        net.setInput(image[None])
        results.append([output.copy() for output in net.forward(names)])
    return results


def assert_same(found, expected, within=1e-3):
    for (probabilities, *flags), (right, *right_flags) in zip(found, expected, strict=True):
        assert probabilities == pytest.approx(right, abs=within)
        assert [flag.ravel().tolist() for flag in flags] == [flag.ravel().tolist() for flag in right_flags]


def assert_portable(portable, source, photos, within=1e-3):
    """Every runtime answers alike, and within that of the file that it was made from."""
    how = OnnxClassifier(source).preprocessing
    crops = [how.crop(photo) for photo in photos]
    expected = in_onnxruntime(portable, crops)
    assert_same(expected, in_onnxruntime(source, [how.square(photo) for photo in photos]), within)
    assert_same(in_openvino(portable, crops), expected)
    assert_same(in_opencv(portable, crops), expected)
    return expected


def test_openvino_and_opencv_do_not_load_the_whole_model(run):
    with pytest.raises(RuntimeError, match="flowers export RUN --portable"):
        openvino.Core().read_model(run.folder.onnx)
    assert cv2.dnn.readNetFromONNX(run.folder.onnx).empty()


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_any_runtime_that_ignores_the_antialiasing_fails(interpolation):
    steps = graph._preprocess(Preprocessing(8, 8, interpolation=interpolation))
    image, pixels = map(onnx.helper.make_empty_tensor_value_info, ("image", "pixels"))

    def prepare():
        body = onnx.helper.make_graph(steps.nodes, "g", [image], [pixels], steps.constants)
        return ReferenceEvaluator(body, opsets={"": graph.OPSET}).run(None, {"image": np.ones((1, 9, 9, 3), np.uint8)})

    assert prepare()[0].shape == (1, 3, 8, 8)
    for attribute in (attribute for node in steps.nodes for attribute in node.attribute):
        if attribute.name == "antialias":
            attribute.i = 0
    with pytest.raises(ValueError, match="reshape"):
        prepare()


def test_the_portable_file_keeps_the_calibration_and_unknown(run_copy, flowers, varied_photos):
    file = run_copy / "model.portable.onnx"
    assert flowers("export", run_copy, "--portable").out == f"{file}\n"
    (image,) = onnxruntime.InferenceSession(file).get_inputs()
    assert (image.name, image.type, image.shape) == ("image", "tensor(uint8)", [1, 64, 64, 3])
    answers = assert_portable(file.read_bytes(), (run_copy / "model.onnx").read_bytes(), varied_photos)
    assert {bool(unknown[0]) for _, unknown in answers} == {False, True}
    refusal = flowers("predict", file, varied_photos[0])
    assert refusal.status == 1 and "model.onnx" in refusal.err


def test_the_portable_file_has_several_labels_and_attention(tagger, varied_photos):
    answers = assert_portable(portable_model(tagger), tagger, varied_photos)
    assert [labels.sum() for *_, labels in answers[:3]] == [2, 2, 1]


def test_a_trace_that_fixes_the_batch_size_gives_way_to_an_export_that_is_as_portable(
    tagger_model, tagger, varied_photos, monkeypatch
):
    def with_fixed_batch(module, example, outputs):
        model = tracing.traced(module, example, outputs)
        model.graph.node.insert(0, onnx.helper.make_node("Reshape", ["pixels", "shape"], ["fixed"]))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(example.shape), "shape"))
        next(node for node in model.graph.node if node.op_type == "Conv").input[0] = "fixed"
        return model

    monkeypatch.setattr(writer, "traced", with_fixed_batch)
    content = writer.to_onnx(tagger_model, writer.Samples(varied_photos[:1]))
    assert OnnxClassifier(content).score(np.zeros((3, 64, 64, 3), np.uint8))[0].shape == (3, 4)
    assert_portable(portable_model(content), tagger, varied_photos)


def test_a_run_of_format_1_gives_a_portable_file(flowers, varied_photos):
    with tarfile.open(ROOT / "tests/runs/format_1.tar.xz") as archive:
        archive.extractall(filter="data")
    before = Path("run/model.onnx").read_bytes()
    assert flowers("export", "run", "--portable").status == 0
    assert_portable(Path("run/model.portable.onnx").read_bytes(), before, varied_photos)
    with pytest.raises(RuntimeError, match="--portable"):
        openvino.Core().read_model("run/model.onnx")
