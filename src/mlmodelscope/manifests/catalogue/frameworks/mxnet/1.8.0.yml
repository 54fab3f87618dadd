name: MXNet
version: 1.8.0
recipe:
  adapter: mxnet
  python: ">=3.8,<3.12"
  packages: [mxnet==1.8.0.post0, numpy<1.24]
  gpu-packages: [mxnet-cu112==1.8.0.post0, numpy<1.24]
  exclude-newer: 2023-06-01
  platforms: [linux/amd64]
  base-image: python:3.11  # the slim image lacks libgomp and libquadmath
