#!/usr/bin/env bash
# Trains the demo policy into BUILD/train-demo/checkpoint, and evaluates it: train_demo.sh BUILD
# Run it again to resume.
set -euo pipefail
cd "$(dirname "$0")/../.."
sinew=$1/bin/sinew
work=$1/train-demo

# Evaluations are on other seeds.
if [[ ! -d $work/dataset/meta ]]; then
  rm -rf "$work/dataset"
  "$sinew" dataset record --env tabletop --episodes 12000 --seed 1000000 --output "$work/dataset"
fi
PYTHONPATH=tests .deps/sim/bin/python tools/demo/make_tabletop_base.py "$work/base"
# One thread trains and one loads: the products are too small to share out.
SINEW_TORCH=$1/torch/plain "$sinew" train "$work/base" --from-scratch --dataset "$work/dataset" --output "$work/run" \
  --train-steps 24000 --batch-size 64 --learning-rate 2e-3 --final-learning-rate 1e-5 --warmup-steps 200 \
  --threads 1 --workers 1 --keep 1

rm -rf "$work/checkpoint" "$work/eval"
cp -rL "$work/run/checkpoints/last/pretrained_model" "$work/checkpoint"
"$sinew" eval "$work/checkpoint" --env tabletop --episodes 100 --output "$work/eval"
echo "To ship it, put $work/checkpoint in place of examples/tabletop/checkpoint."
