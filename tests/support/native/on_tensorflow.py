# ruff: noqa: B905 - Python 3.6 has no strict zip
from pathlib import Path

import numpy as np
import tensorflow as tf
from common import layers, main, weights

v1 = getattr(tf.compat, "v1", tf)


def network(plan, keep):
    kernels = [keep(weights(width, 3, 3, source).transpose(1, 2, 3, 0)) for source, width, _ in layers(plan)]
    dense = keep(weights(plan.classes, plan.layers[-1][0]).T)

    def apply(net):
        for kernel, (_, stride) in zip(kernels, plan.layers):
            net = tf.nn.relu(tf.nn.conv2d(net, kernel, [1, stride, stride, 1], "SAME"))
        features = tf.reduce_mean(net, [1, 2], name="features")
        scores = tf.matmul(features, dense)
        return tf.identity(tf.nn.softmax(scores) if plan.softmax else scores, name=plan.output), features

    return apply, [*kernels, dense]


def make(plan):
    if plan.format == "frozen":
        with tf.Graph().as_default() as graph:
            v1.placeholder("int32", name="unused")
            network(plan, tf.constant)[0](v1.placeholder("float32", [None, None, None, 3], name=plan.input))
        Path(plan.graph).write_bytes(graph.as_graph_def().SerializeToString())
    elif tf.__version__.startswith("1."):
        with v1.Session() as session:
            image = v1.placeholder("float32", [None, None, None, 3])
            scores, features = network(plan, tf.Variable)[0](image)
            session.run(v1.global_variables_initializer())
            outputs = {plan.output: scores, "features": features}
            v1.saved_model.simple_save(session, plan.graph, {plan.input: image}, outputs)
    else:
        make_module(plan)


def make_module(plan):
    module = tf.Module()
    apply, module.weights = network(plan, tf.Variable)
    module.serve = tf.function(lambda image: dict(zip((plan.output, "features"), apply(image))))
    module.double = tf.function(lambda numbers: {"doubled": numbers * 2})
    signatures = {
        "serving_default": module.serve.get_concrete_function(
            tf.TensorSpec([None, None, None, 3], name=plan.input)
        ),
        "double": module.double.get_concrete_function(tf.TensorSpec([None], name="numbers")),
    }
    if plan.format == "saved":
        tf.saved_model.save(module, plan.graph, signatures)
        return
    if plan.format == "int8":
        del signatures["double"]
    tf.saved_model.save(module, "source", signatures)
    converter = tf.lite.TFLiteConverter.from_saved_model("source", signature_keys=list(signatures))
    if plan.format == "int8":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        samples = np.random.normal(size=(8, 1, 1, plan.side, plan.side, 3)).astype("float32")
        converter.representative_dataset = lambda: map(list, samples)
        converter.inference_input_type = converter.inference_output_type = tf.int8
    Path(plan.graph).write_bytes(converter.convert())


def load(plan):
    if plan.format == "saved" and not tf.__version__.startswith("1."):
        module = tf.saved_model.load(plan.graph)
        return lambda tensor: module.serve(tensor)[plan.output].numpy()
    with tf.Graph().as_default():
        session = v1.Session()
        if plan.format == "frozen":
            tf.import_graph_def(v1.GraphDef.FromString(Path(plan.graph).read_bytes()), name="")
            source, result = plan.input + ":0", plan.output + ":0"
        else:
            signature = v1.saved_model.loader.load(session, ["serve"], plan.graph).signature_def[
                "serving_default"
            ]
            source, result = signature.inputs[plan.input].name, signature.outputs[plan.output].name
    return lambda tensor: session.run(result, {source: tensor})


main(make, load)
