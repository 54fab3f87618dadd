name: resnet-50
version: 1.5.0
framework:
  name: Onnxruntime
  version: ^1.17
description: ResNet-50 v1.5, trained on ImageNet-1k. It names the main subject of a photo.
references:
  - https://arxiv.org/abs/1512.03385
  - https://huggingface.co/microsoft/resnet-50
license: Apache-2.0
inputs:
  - type: image
    description: A photo.
    parameters:
      element_type: float32
      dimensions: [3, 224, 224]
      layout: CHW
      color_mode: RGB
      resize: center_crop
      crop_rounding: down
      shorter_side: 256
      interpolation: bicubic
      pixel_range: 0-1
      mean: [0.485, 0.456, 0.406]
      scale: [0.229, 0.224, 0.225]
output:
  type: classification
  description: The 1,000 ImageNet classes.
  parameters:
    probabilities_transform: softmax
model:
  graph_path: graph.onnx
  graph_checksum: 4d1811ec6606727106aa7897e26813bde28669fe0982545fe5f15741ebb119a7
  weights_path: hf://microsoft/resnet-50@34c2154c194f829b11125337b98c8f5f9965ff19/model.safetensors
  weights_checksum: 9c6061af1f450bb0847e529fd742aa5066017be379c71bbf5546b198e5b13a1e
  features_path: hf://microsoft/resnet-50@34c2154c194f829b11125337b98c8f5f9965ff19/config.json
  features_checksum: a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e
attributes:
  kind: CNN
  training_dataset: ImageNet-1k
baselines_path: goldens
# The tolerance leaves room for a GPU's shorter arithmetic. A swapped channel order moves logits by more than 1.
goldens:
  - input: cat.jpg  # By Stefan van der Walt, CC0.
    atol: 0.05
  - input: rocket.jpg  # By SpaceX, public domain.
    atol: 0.05
