#!/usr/bin/env bash
# Makes the matrices that the site shows. Run it in the repository's root, with dubai imported.
set -euo pipefail

victims=(resnet18 resnet50 densenet121 densenet201 inception_v3 vgg16)
seven=(fgsm-linf ifgsm-linf cw tpgd jitter mixup mixcut)

uaers-bench matrix --save 1-uae-rs --title "The seven attacks of Table I" --attack "${seven[@]}" --victim "${victims[@]}"
uaers-bench matrix --save 2-ablation --title "Table III: the mix loss and momentum" --victim "${victims[@]}" \
  --attack ifgsm-linf mixup:momentum=0 mixup mixcut:momentum=0 mixcut
uaers-bench matrix --save 3-beta --title "The weight of cross-entropy" --limit 210 --victim "${victims[@]}" \
  --attack mixup mixcut --sweep beta=0,0.0001,0.0005,0.001,0.005,0.05
uaers-bench matrix --save 4-admix --title "The Admix family, at 16/255" --limit 210 --victim "${victims[@]}" \
  --attack fgsm fgsm-l2 ifgsm pgd lbfgs mifgsm nifgsm tim dim sim admix ti-dim si-tim si-dim si-ti-dim \
  admix-tim admix-dim admix-ti-dim admix:blend=mixup admix:mix_labels=true admix:blend=cutmix bsr
uaers-bench matrix --save 5-breach --title "breach, at 16/255" --attack admix bsr breach:steps=15,views=2 breach \
  --victim resnet18 densenet121 inception_v3 resnet50 densenet201 vgg16 timm/vit_small_patch14_dinov2.lvd142m
uaers-bench matrix --save 6-dubai --title "The seven attacks on segmentation" --dataset dubai --attack "${seven[@]}" \
  --victim fcn8s fcn32s deeplabv2 segnet unet linknet
