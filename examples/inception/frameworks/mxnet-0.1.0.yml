name: MXNet
version: 0.1.0
container:
  amd64:
    cpu: registry.example/mxnet:0.1.0-amd64-cpu
    gpu: registry.example/mxnet:0.1.0-amd64-gpu
  arm64:
    cpu: registry.example/mxnet:0.1.0-arm64-cpu
    gpu: registry.example/mxnet:0.1.0-arm64-gpu
  ppc64le:
    cpu: registry.example/mxnet:0.1.0-ppc64le-cpu
    gpu: registry.example/mxnet:0.1.0-ppc64le-gpu
