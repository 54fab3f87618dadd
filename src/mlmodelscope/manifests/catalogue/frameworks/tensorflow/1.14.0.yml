name: TensorFlow
version: 1.14.0
recipe:
  adapter: tensorflow
  python: "3.7"
  packages: [tensorflow==1.14.0, numpy<1.17, protobuf<3.21]
  gpu-packages: [tensorflow-gpu==1.14.0, numpy<1.17, protobuf<3.21]
  exclude-newer: 2022-10-01
  platforms: [linux/amd64, darwin/amd64]
