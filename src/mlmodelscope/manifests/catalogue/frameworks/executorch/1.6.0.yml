name: ExecuTorch
version: 1.6.0
# Most of its dependencies serve only to export programs.
recipe:
  adapter: executorch
  python: ">=3.11,<3.15"
  packages: [executorch==1.6.0]
  without: [torch, torchao, coremltools, hydra-core, omegaconf, pandas, pytorch-tokenizers, scikit-learn, sympy]
  exclude-newer: 2027-01-01
  platforms: [linux/amd64, linux/arm64, darwin/arm64]
