"""What a built image's builder, server and health check agree on."""

MODEL_FOLDER = "/model"
BUNDLE_FILE = "/opt/mlmodelscope/bundle.json"
ADDRESS_FILE = "/tmp/mlmodelscope-address"
HASH_SETTING = "MLMODELSCOPE_TOKEN_SHA256"
