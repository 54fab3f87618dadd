name: PyTorch
version: 2.15.0
# The last release with public support for TorchScript.
recipe:
  adapter: pytorch
  python: ">=3.11,<3.15"
  packages: [torch==2.15.0, numpy]
  gpu-packages: [torch==2.15.0, numpy]
  exclude-newer: 2027-01-01
  platforms: [linux/amd64, linux/arm64, darwin/arm64]
