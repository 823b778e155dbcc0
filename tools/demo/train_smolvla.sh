#!/usr/bin/env bash
# Trains a full-size SmolVLA for the tabletop into BUILD/train-smolvla, and evaluates it: train_smolvla.sh BUILD
# Run it again to resume.
set -euo pipefail
cd "$(dirname "$0")/../.."
sinew=$1/bin/sinew
work=$1/train-smolvla

if [[ ! -d $work/dataset/meta ]]; then
  rm -rf "$work/dataset"
  "$sinew" dataset record --env tabletop --episodes 3000 --seed 1000000 --output "$work/dataset"
fi
# The backbone costs far more than the expert, so it sees only one frame in five, and each of those only once.
SINEW_TORCH=$1/torch/plain "$sinew" train HuggingFaceTB/SmolVLM2-500M-Video-Instruct --dataset "$work/dataset" \
  --output "$work/run" --image-size 256 --horizon 4 --frame-stride 5 --precision bf16 --batch-size 32 \
  --train-steps 3000 --learning-rate 3e-4 --warmup-steps 100 --validation-episodes 0-29 --validation-frames 128 \
  --save-every 500 --keep 1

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
