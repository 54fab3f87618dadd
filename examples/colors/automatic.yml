# modelscope predict examples/colors/automatic.yml examples/cat.jpg
name: colors
version: 1.0.0
framework:
  name: Onnxruntime
  version: ^1.17
description: Names the colour nearest to an image's average. All processing is declared, so it holds no code.
license: MIT
inputs:
  - type: image
    parameters:
      dimensions: [3, 32, 32]
      layout: CHW
      color_mode: RGB
      scale: 255
output:
  type: classification
  parameters:
    probabilities_transform: softmax
model:
  graph_path: graph.onnx
  graph_checksum: 9fb95a9d1d03e8f3415a21bd2c0ef1de2c1338de4c13006269016f522aacaf18
  features_path: labels.txt
  features_checksum: 3dbe84d3e6791811bd2f7ea1b11e57a03bc1eadd651210f42fcb93c0ba1e3385
