import openvino
from common import main


def make(plan):
    openvino.save_model(openvino.Core().read_model("source.onnx"), plan.graph, compress_to_fp16=False)


def load(plan):
    compiled = openvino.compile_model(plan.graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return lambda tensor: compiled(tensor)[0]


main(make, load)
