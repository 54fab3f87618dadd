name: all-minilm-l6-v2
version: 2.0.0
framework:
  name: Onnxruntime
  version: ^1.17
description: all-MiniLM-L6-v2. It turns an English sentence or paragraph into an embedding, for search and clustering.
references:
  - https://huggingface.co/sentence-transformers/all-MiniLM-L6-v2
  - https://huggingface.co/Xenova/all-MiniLM-L6-v2
license: Apache-2.0
inputs:
  - type: text
    description: English text. As in sentence-transformers, only its first 256 tokens are read.
    parameters:
      max_tokens: 256
      truncate: true
output:
  type: embedding
  description: 384 numbers, of length 1, so that the dot product of two is their cosine.
  parameters:
    pooling: mean
    normalize: true
model:
  graph_path: hf://Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9/onnx/model.onnx
  graph_checksum: 759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e
  tokenizer_path: hf://Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9/tokenizer.json
  tokenizer_checksum: da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0
max_batch: 16
attributes:
  kind: Transformer
baselines_path: goldens
# The tolerance leaves room for a GPU's shorter arithmetic.
goldens:
  - name: sentence
    text: The Café in Zürich serves 12 kinds of crêpes!
    atol: 0.002
    compare: result
  - name: word
    text: lighthouse
    atol: 0.002
    compare: result
