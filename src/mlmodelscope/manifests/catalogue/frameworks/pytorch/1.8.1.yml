name: PyTorch
version: 1.8.1
recipe:
  adapter: pytorch
  python: ">=3.7,<3.9"
  packages: [torch==1.8.1]
  gpu-packages: [torch==1.8.1]
  exclude-newer: 2021-06-10
  platforms: [linux/amd64, linux/arm64, darwin/amd64]
