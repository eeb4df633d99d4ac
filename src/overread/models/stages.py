"""A network as a chain of stages, so that it can be cut into a frozen trunk and a trained tail."""

from collections import OrderedDict
from itertools import pairwise
from typing import Any

from timm.models import get_notrace_functions, group_parameters
from torch import fx, nn

from overread.errors import InputError

Depth = str | int
STAGES_TRAINED = {"frozen": 0, "partial": 1}
HEAD_LINKS = 2  # pooling, then the linear layer


class Uncut(nn.Sequential):
    """A network whose stages cannot be told apart, and a new head. It trains frozen or whole."""

    def __init__(self, body: nn.Module, head: nn.Module) -> None:
        super().__init__(OrderedDict(stem=body, pool=nn.Identity(), head=head))


def as_chain(model: nn.Module) -> nn.Sequential:
    """The same function and parameters as links: stem, stage1, ..., pool, head.

    Stages are timm's coarse parameter groups. A model without them is a chain of one link.
    """
    if isinstance(model, Uncut):
        return nn.Sequential(OrderedDict(model.named_children()))
    chain = nn.Sequential()
    if not hasattr(model, "group_matcher"):
        chain.add_module("whole", model)
        return chain
    stage_of = _stage_of_parameters(model)
    root = nn.Sequential(model)  # so that optional arguments of forward keep their defaults
    try:
        graph = _StageTracer(stage_of).trace(root)
    except (fx.proxy.TraceError, TypeError, RuntimeError) as error:
        raise InputError(f"{type(model).__name__} cannot be cut into stages: {error}") from error
    *body, pool, head = _split(root, graph, stage_of)
    for index, link in enumerate(body):
        chain.add_module(f"stage{index}" if index else "stem", link)
    chain.add_module("pool", pool)
    chain.add_module("head", head)
    return chain


def frozen_links(chain: nn.Sequential, depth: Depth) -> int:
    """How many links stay frozen at a depth: a name, or the number of last stages that train."""
    if depth == "full":
        return 0
    stages = depth if isinstance(depth, int) else STAGES_TRAINED[depth]
    available = len(chain) - HEAD_LINKS - 1
    if stages > available:
        cause = (
            f"is more than this model's {available} stages"
            if available > 0
            else "needs stages, and this model cannot be cut into any"
        )
        raise InputError(f"Depth {depth} {cause}. Use --depth frozen,full.")
    return len(chain) - (HEAD_LINKS + stages if stages else 1)


def _stage_of_parameters(model: Any) -> dict[int, int]:
    """Stage by id(parameter). The head comes last, and a final norm joins the last stage."""
    head = {id(parameter) for parameter in model.get_classifier().parameters()}
    parameters = dict(model.named_parameters())
    groups = group_parameters(model, model.group_matcher(coarse=True))
    ids = [[id(parameters[name]) for name in names] for _, names in sorted(groups.items())]
    stages = [group for group in ids if head.isdisjoint(group)]
    if len(stages) < 2:
        raise InputError(f"timm gives no stages for {type(model).__name__}. Choose another --arch.")
    stage_of = dict.fromkeys(map(id, parameters.values()), len(stages) - 1)
    stage_of |= {key: stage for stage, group in enumerate(stages) for key in group}
    return stage_of | dict.fromkeys(head, len(stages))


def _stages_in(module: nn.Module, stage_of: dict[int, int]) -> set[int]:
    return {stage_of[id(parameter)] for parameter in module.parameters()}


class _StageTracer(fx.Tracer):
    """Opens only the modules that span stages, so blocks need not be traceable."""

    def __init__(self, stage_of: dict[int, int]) -> None:
        super().__init__(autowrap_functions=tuple(get_notrace_functions()))
        self.stage_of = stage_of

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        stages = _stages_in(m, self.stage_of)
        holds_head = max(self.stage_of.values()) in stages and not isinstance(m, nn.Linear)
        return len(stages) <= 1 and not holds_head


def _split(model: nn.Module, graph: fx.Graph, stage_of: dict[int, int]) -> list[fx.GraphModule]:
    source, *nodes, _ = graph.nodes
    stages: list[int | None] = []
    for node in nodes:
        held = _stages_in(model.get_submodule(node.target), stage_of) if node.op == "call_module" else set()
        stages.append(held.pop() if held else None)
    weighted = [(index, stage) for index, stage in enumerate(stages) if stage is not None]
    starts = {stage: index for index, stage in reversed(weighted) if stage > 0}
    bounds = [0, *sorted([*starts.values(), weighted[-2][0] + 1]), len(nodes)]

    links = []
    for start, stop in pairwise(bounds):
        part = fx.Graph()
        copies = {source: part.placeholder("x")}
        for node in nodes[start:stop]:
            if not set(node.all_input_nodes) <= copies.keys():
                raise InputError("This model passes several tensors between stages. Choose another --arch.")
            copies[node] = part.node_copy(node, copies.__getitem__)
            source = node
        part.output(copies[source])
        links.append(fx.GraphModule(model, part))
    return links
