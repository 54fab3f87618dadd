name: TensorFlow
version: 2.22.1
recipe:
  adapter: tensorflow
  python: ">=3.11,<3.14"
  packages: [tensorflow==2.22.1]
  gpu-packages: ["tensorflow[and-cuda]==2.22.1"]
  exclude-newer: 2027-01-01
  platforms: [linux/amd64, linux/arm64, darwin/arm64]
