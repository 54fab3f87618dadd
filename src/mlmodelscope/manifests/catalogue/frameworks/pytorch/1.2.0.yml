name: PyTorch
version: 1.2.0
recipe:
  adapter: pytorch
  python: ">=3.6,<3.8"
  packages: [torch==1.2.0, numpy, pillow<7]
  gpu-packages: [torch==1.2.0, numpy, pillow<7]
  exclude-newer: 2019-10-01
  platforms: [linux/amd64, darwin/amd64]
