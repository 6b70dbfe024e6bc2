"""The paper's network in PyTorch: channels-last, routing without votes, and a fused Adam."""

from typing import Any

import torch
from torch import nn

from benchmarking import BATCH_SIZE, Referee, random_data

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.benchmark = True


def conv_bn(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> Any:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = conv_bn(inputs, outputs, 3, stride), conv_bn(outputs, outputs)
        self.shortcut = conv_bn(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Any) -> Any:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


class Network(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        widths = [16] * 4 + [32] * 3 + [64] * 3
        blocks = map(Block, widths, widths[1:])
        self.backbone = nn.Sequential(conv_bn(channels, 16), nn.ReLU(inplace=True), *blocks)
        self.kernel = nn.Parameter(torch.empty(10, 8, 32).uniform_(-0.1, 0.1))

    def forward(self, images: Any) -> Any:
        features = self.backbone((images * (4 / 255) - 2).permute(0, 3, 1, 2))
        inputs = features.permute(0, 2, 3, 1).reshape(len(images), -1, 32)
        centres = torch.einsum("bd,mod->bmo", inputs.sum(1), self.kernel) / 10
        for _ in range(3):
            wanted = torch.einsum(
                "bmo,mod->bmd", nn.functional.normalize(centres, dim=-1), self.kernel
            )
            couplings = (wanted @ inputs.transpose(1, 2)).softmax(1)
            centres = torch.einsum("bmd,mod->bmo", couplings @ inputs, self.kernel)
        squared = centres.square().sum(-1)
        return squared / (1 + squared)


def prepare(shape: list[int]) -> tuple[Any, Any, Any]:
    images, labels = (torch.tensor(x, device=DEVICE) for x in random_data(BATCH_SIZE, shape))
    network = Network(shape[2]).to(DEVICE, memory_format=torch.channels_last)
    return network, images.float(), nn.functional.one_hot(labels, 10).float()


def train(referee: Referee, shape: list[int]) -> None:
    network, images, labels = prepare(shape)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)

    def step() -> float:
        optimizer.zero_grad()
        scores = network(images)
        missed, invented = (0.9 - scores).relu() ** 2, (scores - 0.1).relu() ** 2
        loss = (labels * missed + 0.5 * (1 - labels) * invented).mean()
        loss.backward()
        optimizer.step()
        return loss.item()

    referee.repeat(step, BATCH_SIZE)


def infer(referee: Referee, shape: list[int]) -> None:
    network, images, _ = prepare(shape)
    network.eval()
    with torch.inference_mode():
        referee.repeat(lambda: network(images).cpu(), BATCH_SIZE)
