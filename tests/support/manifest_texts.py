"""A clean manifest to vary, and short ways to load it."""

import textwrap

from mlmodelscope.manifests.documents import Origin
from mlmodelscope.manifests.loading import findings_of, load_model

ORIGIN = Origin("file", "m.yml")
MD5 = "0123456789abcdef0123456789abcdef"

CLEAN = f"""\
name: Tiny
version: 1.0
framework:
  name: Onnxruntime
  version: ^1.17
license: MIT
inputs:
  - type: image
    parameters:
      dimensions: [3, 8, 6]
output:
  type: classification
  parameters:
    element_type: float32
model:
  graph_path: http://127.0.0.1/tiny.onnx
  graph_checksum: {MD5}
"""


def manifest(top="", *, inputs="", output="", files="", swap=()):
    """CLEAN with lines added to its parts, and with each (old, new) of `swap` replaced."""
    text = CLEAN + _indented(files, 2) + _indented(top, 0)
    text = text.replace("output:\n", _indented(inputs, 6) + "output:\n", 1)
    text = text.replace("model:\n", _indented(output, 4) + "model:\n", 1)
    for old, new in [swap] if swap and isinstance(swap[0], str) else swap:
        assert old in text
        text = text.replace(old, new, 1)
    return text


def _indented(lines, width):
    return textwrap.indent(textwrap.dedent(lines).strip("\n") + "\n", " " * width) if lines else ""


def load(text, origin=ORIGIN):
    return load_model(text.encode(), origin)


def findings(text, origin=ORIGIN):
    return findings_of(text.encode(), origin)


def codes(text, origin=ORIGIN):
    return [finding.code for finding in findings(text, origin)]
