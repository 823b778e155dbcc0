#!/usr/bin/env bash
# Trains a full-size SmolVLA for the tabletop into BUILD/train-smolvla, and evaluates it: train_smolvla.sh BUILD
# Run it again to resume.
set -euo pipefail
cd "$(dirname "$0")/../.."
sinew=$1/bin/sinew
work=$1/train-smolvla

if [[ ! -d $work/dataset/meta ]]; then
  rm -rf "$work/dataset"
  "$sinew" dataset record --env tabletop --episodes 8000 --seed 1000000 --output "$work/dataset"
fi
if [[ ! -d $work/base ]]; then
  THP_MEM_ALLOC_ENABLE=1 .deps/lerobot/bin/python tools/demo/make_smolvla_base.py "$work/dataset" "$work/base"
fi
# The frozen backbone sees only the frames at which a new chunk starts, and each of those only once.
SINEW_TORCH=$1/torch/plain "$sinew" train "$work/base" --dataset "$work/dataset" --output "$work/run" \
  --episodes 0-3999 --frame-stride 4 --validation-episodes 0-29 --validation-frames 128 --precision bf16 \
  --batch-size 32 --train-steps 3000 --learning-rate 2e-4 --warmup-steps 50 --clip 1 --save-every 500 --keep 1

evaluate() {
  "$sinew" eval "$work/run" --env tabletop --episodes 100 --seed 2026 --output "$work/$1" "${@:2}"
}
for precision in f32 bf16 int8; do
  evaluate "$precision" --precision "$precision"
done
for input in image instruction; do
  evaluate "no-$input" --precision int8 --ablate "$input"
done
for precision in bf16 int8; do
  "$sinew" compare "$work/f32" "$work/$precision"
done
