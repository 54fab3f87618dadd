name: Onnxruntime
version: 1.8.0
recipe:
  adapter: onnxruntime
  python: ">=3.6,<3.10"
  packages: [onnxruntime==1.8.0]
  exclude-newer: 2022-01-01
  platforms: [linux/amd64, linux/arm64, darwin/amd64]
