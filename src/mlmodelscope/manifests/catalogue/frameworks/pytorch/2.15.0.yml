name: PyTorch
version: 2.15.0
# The last release with public support for TorchScript.
recipe:
  adapter: pytorch
  python: ">=3.11,<3.15"
  packages: [torch==2.15.0, numpy]
  gpu-packages: [torch==2.15.0, numpy, triton, cuda-bindings, nvidia-cusolver]
  without: [triton, cuda-bindings, nvidia-cusolver]  # on Linux it cannot load without the rest of CUDA
  exclude-newer: 2027-01-01
  platforms: [linux/amd64, linux/arm64, darwin/arm64]
