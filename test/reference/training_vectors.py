"""Writes test/unit/training/vectors: a few steps of PyTorch's layers, optimizers and the like, and some metrics.

A case holds its arguments as JavaScript takes them. Inputs and first weights come from `wave`, which the tests repeat.
"""

import json
from pathlib import Path

import torch
from sklearn import metrics
from torch import nn, optim
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.optim.swa_utils import AveragedModel, get_ema_avg_fn

from op_cases import encode, snake_case, weighted_sum

FOLDER = Path(__file__).parent.parent / "unit/training/vectors"
STEPS = 5


def wave(shape, phase: float) -> torch.Tensor:
    places = torch.arange(torch.Size(shape).numel(), dtype=torch.float64)
    return torch.sin(places * places * 0.37 + places * 1.3 + phase).reshape(shape).float()


def floats(*shape: int) -> dict:
    return {"floats": shape}


def given(elements: list, dtype: str) -> dict:
    return {"elements": elements, "dtype": dtype}


SAME_AS_FIRST = "first"
IRREGULAR_NAMES = {"tMax": "T_max", "t0": "T_0", "tMult": "T_mult"}


def decode(item, phase: float = 0, leaves: list | None = None):
    match item:
        case {"floats": shape}:
            tensor = wave(shape, phase + len(leaves or []))
            if leaves is not None:
                leaves.append(tensor.requires_grad_())
            return tensor
        case {"layer": name, "args": args}:
            return invoke(getattr(nn, name), decode(args))
        case {"elements": elements, "dtype": dtype}:
            return torch.tensor(elements, dtype=getattr(torch, dtype))
        case dict():
            return {
                IRREGULAR_NAMES.get(key, snake_case(key)): decode(part, phase, leaves) for key, part in item.items()
            }
        case list():
            return [decode(part, phase, leaves) for part in item]
    return leaves[0] if item == SAME_AS_FIRST else item


def invoke(function, args: list):
    has_options = args and isinstance(args[-1], dict)
    return function(*args[:-1], **args[-1]) if has_options else function(*args)


def tensors_in(result) -> list:
    if isinstance(result, tuple):
        return [tensor for part in result for tensor in tensors_in(part)]
    return [] if result is None else [result]


def forward(module: nn.Module, args: list) -> list:
    if not (isinstance(args[-1], dict) and "lengths" in args[-1]):
        return tensors_in(invoke(module, args))
    x, state, options = args
    packed, last = module(pack_padded_sequence(x, options["lengths"], module.batch_first, False), state)
    return tensors_in((pad_packed_sequence(packed, module.batch_first)[0], last))


def layer(name: str, args: list, *inputs) -> dict:
    """Steps of SGD on the layer's weights, and then one pass in evaluation mode."""
    module = invoke(getattr(nn, name), decode(args))
    parameters = list(module.parameters())
    with torch.no_grad():
        for place, parameter in enumerate(parameters):
            parameter.copy_(wave(parameter.shape, place) * 0.5)
    losses = []
    for step in range(STEPS):
        leaves = []
        module.zero_grad()
        loss = weighted_sum(forward(module, decode(list(inputs), step, leaves)))
        if loss.requires_grad:
            loss.backward()
        losses.append(round(loss.item(), 7))
        if parameters:
            optim.SGD(parameters, lr=0.02).step()
    return {
        "name": name,
        "args": args,
        "inputs": inputs,
        "losses": losses,
        "inputGradients": [encode(leaf.grad) for leaf in leaves],
        "state": {key: encode(tensor) for key, tensor in module.state_dict().items()},
        "evaluated": [encode(output) for output in forward(module.eval(), decode(list(inputs), STEPS, []))],
    }


def layers() -> list:
    x = floats(2, 4)
    spatial = {1: [5], 2: [4, 3], 3: [2, 3, 2]}
    sequence, state = floats(3, 2, 2), floats(4, 2, 2)
    stacked = {"numLayers": 2, "bidirectional": True}
    lengths = {"lengths": given([2, 3], "int64")}
    padding = given([[False, False, True], [False, False, False]], "bool")
    future = given([[False, True, True], [False, False, True], [False, False, False]], "bool")
    classes, signs = given([3, 1], "int64"), given([1, -1], "float32")
    shares = given([[0.1, 0.2, 0.3, 0.4], [1, 0, 0, 0]], "float32")
    weights = given([1, 2, 0.5, 3], "float32")
    small = {"dimFeedforward": 3, "dropout": 0}
    norm = {"norm": {"layer": "LayerNorm", "args": [4]}}
    ids, offsets = given([1, 2, 3, 3, 0], "int64"), given([0, 2, 2], "int64")
    activations = "Identity ReLU ReLU6 LeakyReLU ELU SELU GELU SiLU Mish Softplus Sigmoid LogSigmoid Tanh Hardtanh"
    cases = [
        layer("Linear", [4, 3], x),
        layer("Linear", [2, 2, {"bias": False}], sequence),
        layer("Embedding", [4, 2, {"paddingIdx": 1}], given([[0, 1], [3, 0]], "int64")),
        layer("Conv2d", [2, 4, [3, 2], {"stride": [2, 1], "padding": 1, "groups": 2}], floats(2, 2, 3, 2)),
        layer("Conv2d", [3, 3, 2, {"groups": 3, "dilation": 2, "bias": False}], floats(3, 4, 3)),
        layer("ConvTranspose2d", [2, 2, 2, {"stride": 2, "outputPadding": 1, "groups": 2}], floats(1, 2, 2, 2)),
        *(
            layer("Conv2d", [1, 1, [3, 2], {"padding": "same", "paddingMode": mode}], floats(1, 1, 3, 3))
            for mode in ("reflect", "replicate", "circular")
        ),
        layer("BatchNorm1d", [4, {"momentum": None}], floats(5, 4)),
        layer("BatchNorm1d", [4, {"affine": False, "momentum": 0.3, "eps": 0.1}], floats(5, 4)),
        layer("BatchNorm1d", [4, {"trackRunningStats": False}], floats(5, 4)),
        layer("LayerNorm", [4], x),
        layer("LayerNorm", [[2, 2], {"bias": False, "eps": 0.1}], sequence),
        layer("RMSNorm", [4], x),
        layer("GroupNorm", [2, 4], floats(2, 4, 2)),
        layer("LocalResponseNorm", [2, {"alpha": 0.5}], floats(1, 4, 2)),
        *(layer(name, [], x) for name in [*activations.split(), "Hardsigmoid", "Hardswish", "GLU", "PReLU"]),
        layer("PReLU", [4], x),
        layer("Softmax", [1], x),
        layer("LogSoftmax", [{"dim": 0}], x),
        layer("Dropout", [1], x),
        layer("Dropout2d", [1], floats(1, 2, 2, 1)),
        layer("Flatten", [], sequence),
        layer("Unflatten", [1, [2, 2]], x),
        layer("Upsample", [{"scaleFactor": 2, "mode": "bilinear"}], floats(1, 1, 2, 2)),
        layer("PixelShuffle", [2], floats(1, 4, 1, 2)),
        layer("PixelUnshuffle", [2], floats(1, 1, 2, 4)),
        layer("RNN", [2, 3, {"nonlinearity": "relu"}], floats(3, 2)),
        layer("RNN", [2, 2, stacked], sequence, state),
        layer("GRU", [2, 3, {"bias": False, "batchFirst": True}], sequence),
        layer("GRU", [2, 2, stacked], sequence, state, lengths),
        layer("LSTM", [2, 5], floats(3, 2), [floats(1, 5), floats(1, 5)]),
        layer("LSTM", [2, 2, stacked], sequence, [state, state]),
        layer("LSTM", [2, 2, {"batchFirst": True, "bidirectional": True}], floats(2, 3, 2), None, lengths),
        layer("LSTM", [2, 2, {"numLayers": 2, "dropout": 1}], sequence),
        layer("MultiheadAttention", [4, 2], floats(3, 2, 4), SAME_AS_FIRST, SAME_AS_FIRST, {"attnMask": future}),
        layer("MultiheadAttention", [4, 2, {"dropout": 1}], x, floats(3, 4), floats(3, 4)),
        layer(
            "MultiheadAttention",
            [4, 2, {"kdim": 2, "vdim": 3, "bias": False, "batchFirst": True}],
            *(floats(2, 1, 4), floats(2, 3, 2), floats(2, 3, 3)),
            {"keyPaddingMask": floats(2, 3), "attnMask": floats(4, 1, 3), "averageAttnWeights": False},
        ),
        layer(
            "TransformerEncoderLayer",
            [4, 2, {"dimFeedforward": 3, "dropout": 0}],
            floats(3, 2, 4),
            {"srcKeyPaddingMask": padding, "srcMask": future},
        ),
        layer(
            "TransformerEncoderLayer",
            [4, 2, {"dimFeedforward": 3, "dropout": 0, "activation": "gelu", "normFirst": True, "batchFirst": True}],
            floats(2, 3, 4),
            {"srcMask": future, "isCausal": True},
        ),
        layer(
            "TransformerDecoderLayer",
            [4, 2, small],
            *(floats(3, 2, 4), floats(3, 2, 4)),
            {"tgtMask": future, "tgtKeyPaddingMask": padding, "memoryMask": floats(3, 3)},
        ),
        layer(
            "TransformerEncoder",
            [{"layer": "TransformerEncoderLayer", "args": [4, 2, small]}, 2, norm],
            floats(3, 2, 4),
            {"mask": future, "srcKeyPaddingMask": padding},
        ),
        layer(
            "TransformerDecoder",
            [{"layer": "TransformerDecoderLayer", "args": [4, 2, {**small, "normFirst": True, "batchFirst": True}]}, 2],
            *(floats(2, 3, 4), floats(2, 3, 4)),
            {"tgtMask": future, "tgtIsCausal": True, "memoryKeyPaddingMask": padding},
        ),
        layer("RNNCell", [4, 3, {"nonlinearity": "relu"}], x),
        layer("GRUCell", [4, 3], x, floats(2, 3)),
        layer("GRUCell", [2, 2, {"bias": False}], floats(2)),
        layer("LSTMCell", [4, 3], x, [floats(2, 3), floats(2, 3)]),
        layer("LSTMCell", [2, 3], floats(2)),
        layer("InstanceNorm1d", [2, {"affine": True, "trackRunningStats": True, "momentum": 0.3}], floats(3, 2, 4)),
        layer("InstanceNorm2d", [2, {"trackRunningStats": True}], floats(2, 3, 2)),
        layer("EmbeddingBag", [4, 2, {"paddingIdx": 1}], ids, offsets),
        layer("EmbeddingBag", [4, 2, {"mode": "sum"}], ids, offsets, {"perSampleWeights": floats(5)}),
        layer("CosineSimilarity", [{"dim": 0}], x, x),
        layer(
            "CTCLoss",
            [{"blank": 1}],
            given([[[-1, -2, -0.7]], [[-0.3, -2, -2]]], "float32"),
            given([[2]], "int64"),
            [2],
            [1],
        ),
        layer("CrossEntropyLoss", [{"weight": weights, "labelSmoothing": 0.1}], x, classes),
        layer("NLLLoss", [{"ignoreIndex": 1}], x, classes),
        layer("BCEWithLogitsLoss", [{"posWeight": weights}], x, shares),
        layer("BCELoss", [{"weight": weights}], shares, given([[0, 1, 1, 0], [1, 0, 0, 0]], "float32")),
        layer("KLDivLoss", [{"reduction": "batchmean"}], x, shares),
        *(layer(name, [], x, x) for name in ("MSELoss", "L1Loss", "HuberLoss", "SmoothL1Loss")),
        layer("MarginRankingLoss", [{"margin": 0.5}], floats(2), floats(2), signs),
        layer("CosineEmbeddingLoss", [], x, x, signs),
    ]
    for dims, sizes in spatial.items():
        image = floats(1, 2, *sizes)
        cases += [
            layer(f"Conv{dims}d", [2, 2, 2], image),
            layer(f"ConvTranspose{dims}d", [2, 1, 2, {"padding": 1}], image),
            layer(f"BatchNorm{dims}d", [2], image),
            layer(f"InstanceNorm{dims}d", [2], image),
            *(layer(f"{kind}Pool{dims}d", [2], image) for kind in ("Max", "Avg", "AdaptiveMax", "AdaptiveAvg")),
        ]
    return cases


def optimizer(name: str, options: dict, second_group: dict | None = None, clip: list | None = None) -> dict:
    """Steps on two parameters. The second gets no gradient at step 1, and the rate halves after step 2."""
    parameters = [wave(shape, place).requires_grad_() for place, shape in enumerate([(3, 3), (2,)])]
    groups = [{"params": parameters[:1]}, {"params": parameters[1:], **decode(second_group or {})}]
    subject = getattr(optim, name)(groups, **decode(options))
    for step in range(STEPS):
        subject.zero_grad()
        sum((part * (part + wave(part.shape, step))).sum() for part in parameters[: 1 if step == 1 else 2]).backward()
        if clip:
            invoke(getattr(nn.utils, snake_case(clip[0])), [parameters, *decode(clip[1:])])
        subject.step()
        if step == 2:
            for group in subject.param_groups:
                group["lr"] /= 2
    state = subject.state_dict()["state"]
    return {
        "name": name,
        "options": options,
        "secondGroup": second_group or {},
        "clip": clip,
        "parameters": [encode(parameter) for parameter in parameters],
        "state": {index: {key: encode(part) for key, part in parts.items()} for index, parts in state.items()},
    }


def optimizers() -> list:
    rate = {"lr": 0.1}
    shared = {**rate, "weightDecay": 0.1, "maximize": True}
    return [
        *(optimizer(name, {}) for name in ("SGD", "Adagrad", "RMSprop", "Adam", "AdamW")),
        *(optimizer(name, shared, {"lr": 0.03, "weightDecay": 0}) for name in ("SGD", "RMSprop", "Adam", "AdamW")),
        optimizer("SGD", {**rate, "momentum": 0.9, "dampening": 0.2}, {"momentum": 0}),
        optimizer("SGD", {**rate, "momentum": 0.9, "nesterov": True, "weightDecay": 0.1}),
        optimizer("SGD", rate, clip=["clipGradNorm_", 3.5]),
        optimizer("SGD", rate, clip=["clipGradNorm_", 5, {"normType": 1}]),
        optimizer("SGD", rate, clip=["clipGradValue_", 0.5]),
        optimizer("Adagrad", {**shared, "lrDecay": 0.2, "initialAccumulatorValue": 0.5, "eps": 0.01}),
        optimizer("RMSprop", {**rate, "alpha": 0.8, "momentum": 0.5, "centered": True, "eps": 0.01}),
        optimizer("Adam", {**rate, "betas": [0.5, 0.6], "amsgrad": True, "eps": 0.01}),
        optimizer("Adam", {**rate, "weightDecay": 0.5, "decoupledWeightDecay": True}),
    ]


METRICS = [5, 4, 4, 4.5, 4, 3, 3, 3, 3, 3, 3, 6]


def schedule(*parts: list, milestones: list | None = None, name: str = "SGD") -> dict:
    """Two groups' rates and momenta. Several schedules follow one another at `milestones`, or step together."""
    subject = getattr(optim, name)([{"params": [torch.zeros(1)], "lr": rate} for rate in (0.1, 1.0)])
    schedulers = [invoke(getattr(optim.lr_scheduler, kind), [subject, *decode(args)]) for kind, *args in parts]
    if milestones:
        schedulers = [optim.lr_scheduler.SequentialLR(subject, schedulers, milestones)]
    rates, momenta = [], []
    for metric in METRICS:
        rates.append([float(f"{group['lr']:.12g}") for group in subject.param_groups])
        momenta.append([round(group.get("betas", [group.get("momentum")])[0], 12) for group in subject.param_groups])
        subject.step()
        for scheduler in schedulers:
            scheduler.step(*[metric] * isinstance(scheduler, optim.lr_scheduler.ReduceLROnPlateau))
    return {
        "optimizer": name,
        "parts": parts,
        "milestones": milestones,
        "metrics": METRICS,
        "rates": rates,
        "momenta": momenta,
    }


def schedules() -> list:
    warm_up = ["LinearLR", {"startFactor": 0.1, "totalIters": 3}]
    return [
        schedule(["StepLR", 3, {"gamma": 0.5}]),
        schedule(["MultiStepLR", [2, 5, 5]]),
        schedule(["ExponentialLR", 0.9]),
        schedule(["LinearLR"]),
        schedule(["ConstantLR"]),
        schedule(["CosineAnnealingLR", {"tMax": 4, "etaMin": 0.01}]),
        schedule(["CosineAnnealingWarmRestarts", 2, {"tMult": 2, "etaMin": 0.01}]),
        schedule(["CosineAnnealingWarmRestarts", 5]),
        schedule(["ReduceLROnPlateau", {"patience": 1, "cooldown": 1, "factor": 0.5, "minLr": 0.02}]),
        schedule(["ReduceLROnPlateau", {"mode": "max", "patience": 2, "threshold": 1.5, "thresholdMode": "abs"}]),
        schedule(["OneCycleLR", 0.5, {"totalSteps": 12}]),
        schedule(["OneCycleLR", [0.5, 2], {"epochs": 3, "stepsPerEpoch": 4, "maxMomentum": [0.9, 0.99]}], name="Adam"),
        schedule(
            [
                "OneCycleLR",
                {"maxLr": 1, "totalSteps": 12, "threePhase": True, "annealStrategy": "linear", "divFactor": 5},
            ]
        ),
        schedule(["OneCycleLR", 1, {"totalSteps": 12, "pctStart": 0.5, "cycleMomentum": False, "finalDivFactor": 2}]),
        schedule(warm_up, ["ExponentialLR", 0.9]),
        schedule(warm_up, ["CosineAnnealingLR", 8], milestones=[3]),
    ]


def average(decay: float | None, use_buffers: bool) -> dict:
    """An average of a small network, all of whose float tensors change at each step."""
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))
    averaged = AveragedModel(model, avg_fn=decay and get_ema_avg_fn(decay), use_buffers=use_buffers)
    for step in range(STEPS):
        for place, tensor in enumerate(model.state_dict().values()):
            if tensor.is_floating_point():
                tensor.copy_(wave(tensor.shape, place + step) + 2)
        averaged.update_parameters(model)
    return {
        "decay": decay,
        "useBuffers": use_buffers,
        "state": {key: encode(tensor) for key, tensor in averaged.state_dict().items()},
        "evaluated": encode(averaged.eval()(wave([3, 2], 0))),
    }


def averages() -> list:
    return [average(None, False), average(0.8, True)]


def scores() -> list:
    """scikit-learn's metrics, each as our name, our arguments and the result."""
    labels = [0, 2, 1, 1, 0, 2, 2, 2, 0, 1, 2]
    predicted = [0, 1, 1, 3, 2, 2, 2, 0, 0, 1, 2]
    flags, tied = [label % 2 for label in predicted], (wave([11], 0) * 2).round().tolist()
    shares = wave([11, 3], 1).softmax(1).tolist()
    targets = [[x, 1.0, y] for x, y in wave([5, 2], 2).tolist()]
    guesses = (torch.tensor(targets) + wave([5, 3], 3) * 0.3).tolist()
    return [
        *(
            ["f1Score", predicted, labels, {"average": kind}, metrics.f1_score(labels, predicted, average=kind)]
            for kind in ("macro", "weighted", "micro")
        ),
        ["rocAuc", tied, flags, {}, metrics.roc_auc_score(flags, tied)],
        *(
            [
                "rocAuc",
                shares,
                labels,
                {"average": kind},
                metrics.roc_auc_score(labels, shares, multi_class="ovr", average=kind),
            ]
            for kind in ("macro", "weighted")
        ),
        ["r2Score", predicted, labels, {}, metrics.r2_score(labels, predicted)],
        ["r2Score", guesses, targets, {}, metrics.r2_score(targets, guesses)],
    ]


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for make in (layers, optimizers, schedules, averages, scores):
        lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in make())
        (FOLDER / f"{make.__name__}.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
