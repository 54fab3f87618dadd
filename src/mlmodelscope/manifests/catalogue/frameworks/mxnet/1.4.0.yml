name: MXNet
version: 1.4.0
recipe:
  adapter: mxnet
  python: ">=3.6,<3.8"
  packages: [mxnet==1.4.0]
  gpu-packages: [mxnet-cu100==1.4.0]
  exclude-newer: 2019-07-01
  platforms: [linux/amd64, darwin/amd64]
  base-image: python:3.7  # the slim image lacks libgomp and libquadmath
