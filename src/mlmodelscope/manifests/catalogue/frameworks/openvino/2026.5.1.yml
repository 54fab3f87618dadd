name: OpenVINO
version: 2026.5.1
recipe:
  adapter: openvino
  python: ">=3.11,<3.15"
  packages: [openvino==2026.5.1]
  without: [openvino-telemetry]
  exclude-newer: 2027-01-01
  platforms: [linux/amd64, linux/arm64, darwin/arm64]
