"""A model is exported as TorchScript and as ONNX in three precisions, and each is run again."""

from __future__ import annotations

from pathlib import Path

import onnx
import onnxruntime
import torch
from onnxmltools.utils.float16_converter import convert_float_to_float16
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import nn

from k2box.checks.request import Request
from k2box.checks.result import PASS, Result, expect
from k2box.checks.workloads.place import new_folder

_WIDTH = 32
# The type that some weights must have, and the error allowed in outputs that lie within -1 and 1.
_PRECISIONS = {
    "fp32": (onnx.TensorProto.FLOAT, 1e-5),
    "fp16": (onnx.TensorProto.FLOAT16, 5e-3),
    "int8": (onnx.TensorProto.INT8, 5e-2),
}


class _Masking(nn.Module):  # type: ignore[misc]
    """Exports as a Cast node, as zipformer's masks do. Some fp16 converters get that wrong."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * (x > 0).to(x.dtype)


def check(request: Request) -> Result:
    folder = new_folder()
    torch.manual_seed(0)
    layers = [nn.Conv1d(8, 8, 3, padding=1), _Masking(), nn.Linear(_WIDTH, _WIDTH), nn.Tanh()]
    model = nn.Sequential(*layers).eval().requires_grad_(False)
    example, other = torch.randn(1, 8, _WIDTH), torch.randn(3, 8, _WIDTH)
    errors = {}

    def compare(name: str, found: torch.Tensor, tolerance: float) -> None:
        errors[name] = float((found - model(other)).abs().max())
        expect(errors[name] < tolerance, f"the {name} model's output is off by {errors[name]:.2g}")

    modules = {"scripted": torch.jit.script(model), "traced": torch.jit.trace(model, example)}
    for name, module in modules.items():
        module.save(str(folder / "model.pt"))
        compare(name, torch.jit.load(str(folder / "model.pt"))(other), 1e-5)

    files = {name: folder / f"{name}.onnx" for name in _PRECISIONS}
    torch.onnx.export(
        model,
        (example,),
        str(files["fp32"]),
        opset_version=13,
        input_names=["x"],
        dynamic_axes={"x": {0: "N"}},
    )
    onnx.save(convert_float_to_float16(onnx.load(files["fp32"]), keep_io_types=True), files["fp16"])
    quantize_dynamic(
        files["fp32"], files["int8"], op_types_to_quantize=["MatMul"], weight_type=QuantType.QInt8
    )
    for name, (weight_type, tolerance) in _PRECISIONS.items():
        types = {weights.data_type for weights in onnx.load(files[name]).graph.initializer}
        expect(weight_type in types, f"the ONNX {name} model has no weights of that type")
        compare(f"ONNX {name}", _run(files[name], other), tolerance)
    found = ", ".join(f"{name} {error:.0e}" for name, error in errors.items())
    return Result(PASS, f"each export gives the model's output, within: {found}; on the CPU")


def _run(file: Path, batch: torch.Tensor) -> torch.Tensor:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(file), options, ["CPUExecutionProvider"])
    return torch.from_numpy(session.run(None, {"x": batch.numpy()})[0])
