import json
from pathlib import Path

import torch
from common import main
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch_network import network


class Double(torch.nn.Module):
    def forward(self, numbers):
        return numbers * 2


def make(plan):
    example, free, constants = (torch.ones(1, 3, plan.side, plan.side),), None, {}
    if plan.format == "dynamic":
        example, free = (torch.ones(2, 3, plan.side, plan.side),), ({0: torch.export.Dim("batch", max=4)},)
        spec = {
            "inputs": [{"name": "image", "dtype": "float32", "shape": ["batch", 3, plan.side, plan.side]}],
            "outputs": [{"name": "scores", "dtype": "float32", "shape": ["batch", plan.classes]}],
            "dynamic": {"batch": {"min": 1, "max": 4}},
        }
        constants["get_model_schema"] = json.dumps({"forward": spec})
    methods = {
        "forward": torch.export.export(network(plan), example, dynamic_shapes=free),
        "double": torch.export.export(Double(), (torch.ones(3),)),
    }
    lowered = to_edge_transform_and_lower(
        methods, partitioner=[XnnpackPartitioner()], constant_methods=constants
    )
    Path(plan.graph).write_bytes(lowered.to_executorch().buffer)


def load(plan):
    program = Runtime.get().load_program(plan.graph)
    return lambda tensor: program.load_method("forward").execute([torch.from_numpy(tensor)])[0].numpy()


main(make, load)
