name: Onnxruntime
version: 1.23.2
recipe:
  adapter: onnxruntime
  python: ">=3.10,<3.14"
  packages: [onnxruntime==1.23.2]
  gpu-packages: ["onnxruntime-gpu[cuda,cudnn]==1.23.2"]
  exclude-newer: 2026-01-01
  platforms: [linux/amd64, linux/arm64, darwin/amd64, darwin/arm64]
