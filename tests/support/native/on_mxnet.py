# ruff: noqa: B905 - Python 3.6 has no strict zip
import mxnet as mx
from common import layers, main, weights


def make(plan):
    net = mx.sym.Variable("data")
    for index, (_, width, stride) in enumerate(layers(plan)):
        shape = {"num_filter": width, "kernel": (3, 3), "stride": (stride, stride), "pad": (1, 1)}
        net = mx.sym.BatchNorm(mx.sym.Convolution(net, name=f"conv{index}", **shape), name=f"norm{index}")
        net = mx.sym.relu(net)
    net = mx.sym.Dropout(mx.sym.Pooling(net, kernel=(1, 1), pool_type="avg", global_pool=True))
    net = mx.sym.FullyConnected(net, num_hidden=plan.classes, name="scores")
    if plan.softmax:
        net = mx.sym.SoftmaxOutput(net, name="softmax")
    shapes, _, state_shapes = net.infer_shape(data=(1, 3, plan.side, plan.side))
    learnt = {
        name: mx.nd.array(weights(*shape) / (1 if len(shape) > 1 else 10))
        for name, shape in zip(net.list_arguments(), shapes)
        if name not in ("data", "softmax_label")
    }
    state = {name: mx.nd.ones(shape) / 2 for name, shape in zip(net.list_auxiliary_states(), state_shapes)}
    mx.model.save_checkpoint("model", 0, net, learnt, state)


def load(plan):
    net, learnt, state = mx.model.load_checkpoint("model", 0)
    module = mx.mod.Module(net, label_names=["softmax_label"] if plan.softmax else None)
    module.bind([("data", (1, 3, plan.side, plan.side))], for_training=False)
    module.set_params(learnt, state)

    def run(tensor):
        module.forward(mx.io.DataBatch([mx.nd.array(tensor)]), is_train=False)
        return module.get_outputs()[0].asnumpy()

    return run


main(make, load)
