import torch
from common import layers
from torch import nn


def network(plan):
    torch.manual_seed(0)
    parts = []
    for source, width, stride in layers(plan):
        parts += [nn.Conv2d(source, width, 3, stride, 1), nn.BatchNorm2d(width), nn.ReLU()]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(plan.layers[-1][0], plan.classes)]
    return nn.Sequential(*parts, *head).train(plan.training)
