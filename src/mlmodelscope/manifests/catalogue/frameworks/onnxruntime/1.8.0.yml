name: Onnxruntime
version: 1.8.0
recipe:
  adapter: onnxruntime
  python: ">=3.7,<3.9"
  packages: [onnxruntime==1.8.0]
  exclude-newer: 2021-06-10
  platforms: [linux/amd64, linux/arm64, darwin/amd64]
