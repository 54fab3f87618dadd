name: LiteRT
version: 2.4.1
recipe:
  adapter: litert
  python: ">=3.11,<3.15"
  packages: [ai-edge-litert==2.4.1]
  exclude-newer: 2027-01-01
  platforms: [linux/amd64, linux/arm64, darwin/arm64]
