name: Onnxruntime
version: 1.32.0
recipe:
  adapter: onnxruntime
  python: ">=3.11,<3.15"
  packages: [onnxruntime==1.32.0]
  gpu-packages: ["onnxruntime-gpu[cuda,cudnn]==1.32.0"]
  exclude-newer: 2027-01-01
  platforms: [linux/amd64, linux/arm64, darwin/arm64]
