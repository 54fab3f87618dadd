"""Times `modelscope validate` as a whole process, beside a process that only parses the same YAML.

Every manifest is distinct, has comments and warnings as published ones do, and three in ten have hooks.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGET_SECONDS_PER_THOUSAND = 1.5
PARSE_ONLY = """
import pathlib, sys, yaml
for path in pathlib.Path(sys.argv[1]).iterdir():
    yaml.load(path.read_bytes(), yaml.CSafeLoader)
"""
MANIFEST = """\
name: Model_{number}  # the model's name
version: 1.{number}
framework:
  name: MXNet
  version: 1.7.0  # a range
container:
  amd64:
    gpu: example/mxnet:amd64-cpu
    cpu: example/mxnet:amd64-gpu
  ppc64le:
    cpu: example/mxnet:ppc64le-gpu
    gpu: example/mxnet:ppc64le-gpu
description: >
  {prose}
references:
  - https://example.org/papers/{number}
  - https://example.org/code/{number}
license: MIT
inputs:
  - type: image
    description: the input image
    parameters:
      element_type: float32
      input_layer: data
      layout: CHW
      color_mode: RGB
      dimensions: [3, 224, 224]
      mean: [123.675, 116.28, 103.53]
      scale: [58.395, 57.12, 57.375]
output:
  type: classification
  description: the output label
  parameters:
    element_type: float32
    probabilities_layer: 0
    probabilities_transform: softmax
    features_url: https://example.org/synset.txt
    features_checksum: {zero:032x}
model:
  base_url: https://example.org/models/{number}
  graph_path: model-symbol.json
  weights_path: model-0000.params
  is_archive: false
  graph_checksum: {number:032x}
  weights_checksum:
attributes:
  kind: CNN
  training_dataset: ImageNet
  Top1: 76.10
  Top5: 93.00
"""
HOOKS = """\
preprocess: |
  from PIL import Image
  from torchvision import transforms
  steps = transforms.Compose([
    transforms.Resize({number} + 256),
    transforms.CenterCrop(224),
    transforms.ToTensor(),
    transforms.Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
  ])
  def preprocess(ctx, data):
    return steps(Image.open(dataset[int(data)]).convert("RGB")).numpy()
postprocess: |
  from scipy.special import softmax
  def postprocess(ctx, data):
    return softmax(data[0] / {number}, axis=1).tolist()
"""


def write_manifests(folder: Path, count: int) -> None:
    for number in range(count):
        template = MANIFEST + (HOOKS if number % 10 < 3 else "")
        text = template.format(number=number, zero=0, prose="A convolutional network. " * 30)
        (folder / f"{number}.yml").write_text(text)


def seconds(arguments: list[str], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    print(f"{'manifests':>9}  {'YAML only':>9}  {'validate':>9}  {'target':>9}")
    for count in arguments.counts:
        with tempfile.TemporaryDirectory() as folder:
            write_manifests(Path(folder), count)
            parsing = seconds(["-c", PARSE_ONLY, folder], arguments.runs)
            validating = seconds(["-m", "mlmodelscope", "validate", folder], arguments.runs)
        target = TARGET_SECONDS_PER_THOUSAND * count / 1000
        print(f"{count:>9}  {parsing:>7.2f} s  {validating:>7.2f} s  {target:>7.2f} s")


if __name__ == "__main__":
    main()
