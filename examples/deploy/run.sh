#!/usr/bin/env bash
# Deploys a small model, asks it about a photo, scales it and takes it down, behind a gateway of its own.
#   One machine:  docker swarm init && examples/deploy/run.sh
#   Several:      examples/deploy/run.sh --image-repo registry.example.com/team/models
set -euo pipefail
cd "$(dirname "$0")/.."

MLMODELSCOPE_TOKEN=$(openssl rand -hex 32)
export MLMODELSCOPE_TOKEN
deploy() { modelscope deploy "$@" --gateway example; }

deploy up colors/automatic.yml --replicas 2 --port 8090 "$@"
trap 'deploy down colors' EXIT

url=$(deploy status --json | python3 -c 'import json, sys; print(json.load(sys.stdin)["urls"][0])')
curl --silent --show-error --fail --noproxy '*' --header "Authorization: Bearer $MLMODELSCOPE_TOKEN" \
    --data-binary @cat.jpg "$url/v1/models/colors/predict?top_k=1"
echo

deploy scale colors 3
deploy logs colors --tail 1
