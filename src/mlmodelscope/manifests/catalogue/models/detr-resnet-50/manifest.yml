name: detr-resnet-50
version: 1.0.0
framework:
  name: Onnxruntime
  version: ^1.17
description: DETR with a ResNet-50 backbone, trained on COCO 2017. It finds everyday objects in a photo.
references:
  - https://arxiv.org/abs/2005.12872
  - https://huggingface.co/facebook/detr-resnet-50
license: Apache-2.0
inputs:
  - type: image
    description: A photo.
    parameters:
      element_type: float32
      layout: CHW
      color_mode: RGB
      min_dimension: 800
      longest_side: 1333
      pixel_range: 0-1
      mean: [0.485, 0.456, 0.406]
      scale: [0.229, 0.224, 0.225]
output:
  type: boundingbox
  description: Up to 100 objects, of COCO's classes.
  parameters:
    head: detr
    probabilities_layer: logits
    boxes_layer: boxes
    score_threshold: 0.5
model:
  graph_path: graph.onnx
  graph_checksum: 537cc836848863a7b5ca91fbafc91211c7886c02858cba1529d115574a9047fc
  weights_path: hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b/model.safetensors
  weights_checksum: 830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81
  features_path: hf://facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b/config.json
  features_checksum: e7bcf3992363f27717a863f14b193140ad2e41d4338ee012730e58a92cae17e6
attributes:
  kind: Transformer
  training_dataset: COCO 2017
baselines_path: goldens
# The tolerances leave room for a GPU's shorter arithmetic. Queries that find nothing move too much to compare.
goldens:
  - input: coffee.jpg  # By Rachel Michetti, CC0.
    compare: result
    atol: 0.05
    box_tolerance: 2
  - input: portrait.jpg  # By NASA, public domain.
    compare: result
    atol: 0.05
    box_tolerance: 2
