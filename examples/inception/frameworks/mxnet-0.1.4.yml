name: MXNet
version: 0.1.4
container:
  amd64:
    cpu: registry.example/mxnet:0.1.4-amd64-cpu
    gpu: registry.example/mxnet:0.1.4-amd64-gpu
  arm64:
    cpu: registry.example/mxnet:0.1.4-arm64-cpu
    gpu: registry.example/mxnet:0.1.4-arm64-gpu
  ppc64le:
    cpu: registry.example/mxnet:0.1.4-ppc64le-cpu
    gpu: registry.example/mxnet:0.1.4-ppc64le-gpu
