name: MXNet
version: 0.2.0
container:
  amd64:
    cpu: registry.example/mxnet:0.2.0-amd64-cpu
    gpu: registry.example/mxnet:0.2.0-amd64-gpu
  arm64:
    cpu: registry.example/mxnet:0.2.0-arm64-cpu
    gpu: registry.example/mxnet:0.2.0-arm64-gpu
  ppc64le:
    cpu: registry.example/mxnet:0.2.0-ppc64le-cpu
    gpu: registry.example/mxnet:0.2.0-ppc64le-gpu
