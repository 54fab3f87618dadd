name: TensorFlow
version: 1.12.3
recipe:
  adapter: tensorflow
  python: "3.6"
  packages: [tensorflow==1.12.3, numpy<1.17]
  gpu-packages: [tensorflow-gpu==1.12.3, numpy<1.17]
  without: [termcolor]  # it has no wheel for this Python, and only tests use it
  exclude-newer: 2022-01-01
  platforms: [linux/amd64, darwin/amd64]
