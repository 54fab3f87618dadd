import torch
from common import main
from torch_network import network

# From 2.16 on, TorchScript is no longer public.
jit_script = getattr(torch.jit, "script", None) or torch.jit._script.script
jit_trace = getattr(torch.jit, "trace", None) or torch.jit._trace.trace
jit_load = getattr(torch.jit, "load", None) or torch.jit._serialization.load


class TwoInputs(torch.nn.Module):
    def forward(self, left, right):
        return {"difference": left - right, "total": left + right}


def make(plan):
    model, example = network(plan), torch.ones(2, 3, plan.side, plan.side)
    if plan.format == "traced":
        jit_trace(model, example, check_trace=False).save(plan.graph)
    elif plan.format == "scripted":
        jit_script(model).save(plan.graph)
    elif plan.format == "two-inputs":
        jit_script(TwoInputs()).save(plan.graph)
    elif plan.format == "exported":
        free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
        torch.export.save(torch.export.export(model, (example,), dynamic_shapes=(free,)), plan.graph)
    elif plan.format == "safetensors":
        from safetensors.torch import save_file

        save_file(model.state_dict(), plan.graph)
    else:
        torch.save(model.state_dict(), plan.graph)


def load(plan):
    if plan.format == "exported":
        model = torch.export.load(plan.graph).module()
    else:
        model = (jit_load(plan.graph) if plan.format in ("traced", "scripted") else network(plan)).eval()
    torch.set_grad_enabled(False)
    return lambda tensor: model(torch.from_numpy(tensor)).numpy()


main(make, load)
