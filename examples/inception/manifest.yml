# modelscope resolve examples/inception/manifest.yml --frameworks examples/inception/frameworks
# The keys of MLModelScope's format page. The images' names are placeholders, so this is for resolving only.
name: InceptionNet
version: 1.0
framework:
  name: MXNet
  version: ^0.1
container:
  amd64:
    cpu: registry.example/inception-mxnet:amd64-cpu
    gpu: registry.example/inception-mxnet:amd64-gpu
  ppc64le:
    cpu: registry.example/inception-mxnet:ppc64le-cpu
    gpu: registry.example/inception-mxnet:ppc64le-gpu
description: >
  Inception with batch normalisation. It sorts photos into the ImageNet classes.
references:
  - https://arxiv.org/pdf/1512.00567.pdf
license: MIT
inputs:
  - type: image
    description: A photo, stretched to the size below.
    parameters:
      dimensions: [1, 3, 224, 224]
output:
  type: feature
  description: A probability for each class.
  parameters:
    features_url: http://data.dmlc.ml/mxnet/models/imagenet/synset.txt
before_preprocess: |
  def before_preprocess():
      print("InceptionNet is starting")
preprocess: auto
after_preprocess: |
  def after_preprocess(ctx, data):
      return data.clip(0, 255)
before_postprocess: |
  def before_postprocess(ctx, data):
      return data[:1]
postprocess: auto
after_postprocess: |
  def after_postprocess():
      print("InceptionNet has finished")
model:
  base_url: http://data.dmlc.ml/models/imagenet/inception-bn/
  graph_path: Inception-BN-symbol.json
  weights_path: Inception-BN-0126.params
  is_archive: false
attributes:
  kind: CNN
  training_dataset: ImageNet
  published_accuracy: not recorded
  expected_accuracy: not measured
  manifest_author: mlmodelscope
