#!/usr/bin/env bash
# Tables I to VIII of Xu and Ghamisi 2022, with their training recipe. It wants a GPU, and vaihingen imported.
# Usage: bash benchmarks/paper_tables.sh [DATASET]...    It writes paper-tables/, and resumes.
set -euo pipefail

datasets=("$@")
[ $# -gt 0 ] || datasets=(ucm aid vaihingen zurich)
for dataset in "${datasets[@]}"; do
  if [[ $dataset == ucm || $dataset == aid ]]; then
    released=mixcut target=inception_v3
    surrogates=(resnet18 alexnet densenet121 regnetx_400mf)
    victims=(alexnet vgg16 inception_v3 resnet18 resnet101 densenet121 densenet201 regnetx_400mf regnetx_16gf)
    others=(vgg11 vgg19 resnet50 resnext50 resnext101 densenet169 regnetx_8gf)
  else
    released=mixup target=segnet
    surrogates=(fcn8s unet pspnet linknet)
    victims=(fcn32s fcn8s deeplabv2 unet segnet pspnet sqnet linknet frrnet_a)
    others=(fcn16s deeplabv3plus icnet contextnet frrnet_b)
  fi
  run() { uaers-bench matrix --dataset "$dataset" --recipe paper --out "paper-tables/$dataset-$1" "${@:2}"; }
  run transfer --attack fgsm-linf ifgsm-linf cw tpgd jitter mixup mixcut \
    --surrogate "${surrogates[@]}" --victim "${victims[@]}"
  run ablation --attack ifgsm-linf mixup:momentum=0 mixup mixcut:momentum=0 mixcut --victim "$target"
  run benchmark --attack "$released" --victim "${victims[@]}" "${others[@]}"
done
