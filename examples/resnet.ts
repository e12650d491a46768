// ResNet-18 (He et al., 2015), with the field names that timm and torchvision use, so that their weights load as they are.
import type { Tensor } from "lanewise";
import * as nn from "lanewise/nn";

const convolution = (from: number, to: number, size: number, stride: number) =>
  new nn.Conv2d(from, to, size, { stride, padding: size >> 1, bias: false });

class BasicBlock extends nn.Module {
  conv1: nn.Conv2d;
  bn1: nn.BatchNorm2d;
  conv2: nn.Conv2d;
  bn2: nn.BatchNorm2d;
  downsample?: nn.Sequential;

  constructor(from: number, to: number, stride: number) {
    super();
    this.conv1 = convolution(from, to, 3, stride);
    this.bn1 = new nn.BatchNorm2d(to);
    this.conv2 = convolution(to, to, 3, 1);
    this.bn2 = new nn.BatchNorm2d(to);
    if (stride > 1) this.downsample = new nn.Sequential(convolution(from, to, 1, stride), new nn.BatchNorm2d(to));
  }

  override forward(x: Tensor): Tensor {
    const inner = this.bn1.forward(this.conv1.forward(x)).relu();
    const shortcut = this.downsample?.forward(x) ?? x;
    return this.bn2.forward(this.conv2.forward(inner)).add(shortcut).relu();
  }
}

const stage = (from: number, to: number, stride: number) =>
  new nn.Sequential(new BasicBlock(from, to, stride), new BasicBlock(to, to, 1));

export class ResNet18 extends nn.Module {
  conv1 = convolution(3, 64, 7, 2);
  bn1 = new nn.BatchNorm2d(64);
  maxpool = new nn.MaxPool2d(3, { stride: 2, padding: 1 });
  layer1 = stage(64, 64, 1);
  layer2 = stage(64, 128, 2);
  layer3 = stage(128, 256, 2);
  layer4 = stage(256, 512, 2);
  fc: nn.Linear;

  constructor(classes = 1000) {
    super();
    this.fc = new nn.Linear(512, classes);
  }

  /** From normalized images, [batch, 3, height, width], to logits. */
  override forward(images: Tensor): Tensor {
    let x = this.maxpool.forward(this.bn1.forward(this.conv1.forward(images)).relu());
    for (const layer of [this.layer1, this.layer2, this.layer3, this.layer4]) x = layer.forward(x);
    return this.fc.forward(x.mean([2, 3]));
  }
}
