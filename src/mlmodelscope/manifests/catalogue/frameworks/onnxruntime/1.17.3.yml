name: Onnxruntime
version: 1.17.3
recipe:
  adapter: onnxruntime
  python: ">=3.9,<3.13"
  packages: [onnxruntime==1.17.3, numpy<2]
  exclude-newer: 2024-06-01
  platforms: [linux/amd64, linux/arm64, darwin/amd64, darwin/arm64]
