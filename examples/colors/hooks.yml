# modelscope predict examples/colors/hooks.yml examples/cat.jpg
# It holds code, so it runs in Docker unless you pass --trust-code.
name: colors-with-hooks
version: 1.0.0
framework:
  name: Onnxruntime
  version: ^1.17
description: Names the colour in the middle of an image, using all six hooks.
license: MIT
inputs:
  - type: image
output:
  type: general
model:
  graph_path: graph.onnx
  graph_checksum: 9fb95a9d1d03e8f3415a21bd2c0ef1de2c1338de4c13006269016f522aacaf18
  features_path: labels.txt
  features_checksum: 3dbe84d3e6791811bd2f7ea1b11e57a03bc1eadd651210f42fcb93c0ba1e3385
before_preprocess: |
  from PIL import Image

  def before_preprocess(ctx, data):
      picture = Image.open(data)
      width, height = picture.size
      return picture.crop((width // 4, height // 4, width - width // 4, height - height // 4))
preprocess: |
  import numpy as np

  def preprocess(ctx, data):
      picture = Image.open(data).convert("RGB").resize((32, 32), Image.BILINEAR)
      return np.asarray(picture, np.float32).transpose(2, 0, 1)
after_preprocess: |
  def after_preprocess(ctx, data):
      return data / 255
before_postprocess: |
  def before_postprocess(ctx, data):
      weights = np.exp(data[0] - data[0].max(axis=1, keepdims=True))
      return [weights / weights.sum(axis=1, keepdims=True)]
postprocess: |
  from pathlib import Path

  def postprocess(ctx, data):
      labels = Path(ctx.files["features"]).read_text().splitlines()
      return [{"color": labels[row.argmax()], "probability": row.max()} for row in data[0]]
after_postprocess: |
  def after_postprocess(ctx, data):
      return [dict(result, certain=result["probability"] > 0.9) for result in data]
