from ai_edge_litert.interpreter import Interpreter
from common import main


def load(plan):
    runner = Interpreter(plan.graph, num_threads=plan.cores).get_signature_runner("serving_default")
    return lambda tensor: runner(**{plan.input: tensor})[plan.output]


main(None, load)
