"""Finds the layer of a port that is wrong, with no tolerance given.

    python examples/diverging_layer.py

It needs PyTorch. The model is a transformer with random weights. Its port to bfloat16 passes as it
is, and then fails with one wrong weight.
"""

import copy

import torch

import shardwise as sw


def main() -> None:
    torch.manual_seed(0)
    blocks = [torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True) for _ in range(12)]
    reference = torch.nn.Sequential(torch.nn.Embedding(100, 64), *blocks)
    tokens = torch.randint(100, (2, 16))

    port = copy.deepcopy(reference)
    for parameter in port.parameters():  # port.bfloat16() would round a model's buffers too
        parameter.data = parameter.data.bfloat16()
    report = sw.compare_models(port, reference, args=(tokens,))
    assert report.passed, str(report)

    port.get_parameter("9.linear1.weight").data[3, 5] += 0.2
    print(sw.compare_models(port, reference, args=(tokens,)))


if __name__ == "__main__":
    main()
