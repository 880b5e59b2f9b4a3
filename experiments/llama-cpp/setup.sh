#!/usr/bin/env bash
# Puts conda-forge's llama.cpp into llama/, and a tiny model with random weights into model.gguf.
# To study your own, link those two names to its install folder and to a real model instead.
set -euo pipefail
cd "$(dirname "$0")"

[[ -e llama ]] || micromamba create --yes --prefix "$PWD/llama" --channel conda-forge 'llama.cpp=*=cpu*'
if [[ ! -e model.gguf ]]; then
    python3 -m venv venv
    venv/bin/pip install --quiet gguf numpy
    venv/bin/python tiny_model.py model.gguf
fi
