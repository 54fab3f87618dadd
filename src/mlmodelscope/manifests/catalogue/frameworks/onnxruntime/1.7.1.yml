name: Onnxruntime
version: 1.7.1
recipe:
  adapter: onnxruntime
  python: ">=3.7,<3.9"
  packages: [onnxruntime==1.7.0]
  exclude-newer: 2021-06-10
  platforms: [linux/amd64, linux/arm64, darwin/amd64]
  substitute: 1.7.0
