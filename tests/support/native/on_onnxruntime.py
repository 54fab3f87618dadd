import onnxruntime
from common import main


def load(plan):
    session = onnxruntime.InferenceSession(plan.graph, providers=["CPUExecutionProvider"])
    return lambda tensor: session.run(None, {plan.input: tensor})[0]


main(None, load)
