"""The parts of a loaded transformer, found by watching one forward pass.

Model families give the same names to different parts, so a part counts only if its values bear
it out: attention gives weights, and what a block's parts add is what the residual stream gains.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from runglass.backend.core.errors import UnsupportedError
from runglass.backend.recording.options import Head

_PROJECTION_NAMES = ("c_proj", "o_proj", "out_proj", "dense")
_TRIAL_TOKENS = [1, 2, 3, 4, 5]
#: How far a block's parts may miss its output, in units of that output's rounding error.
_ROUNDINGS = 8


@dataclass(frozen=True)
class BlockParts:
    """The torch modules of one block. A part that it lacks, or that failed its check, is None."""

    module: Any
    #: Gives attention weights. None in a hybrid model's other blocks.
    attention: Any = None
    #: Attention's output projection. Its input is the heads' outputs, side by side.
    projection: Any = None
    head_size: int = 0
    #: The block's output is its input plus `Anatomy.residual_scale` times the `states_of` these two
    #: modules' outputs. The mixer is attention, or what a hybrid model has in its place.
    mixer_output: Any = None
    #: Some models flatten its batch and position axes into one.
    mlp_output: Any = None

    @property
    def post_norm(self) -> Any:
        """The norm between the projection and the residual stream, as in Gemma 2 and 3."""
        return self.mixer_output if _is_norm(self.mixer_output) else None

    def head_weights(self) -> Any:
        """The projection's matrix, as `[head, head_size, width]`."""
        weight = self.projection.weight
        is_input_first = type(self.projection).__name__ == "Conv1D"  # GPT-2's linear layer
        return (weight if is_input_first else weight.T).unflatten(0, (-1, self.head_size))


class Anatomy:
    """A model's blocks, in its own order, and the modules around them.

    Attributes:
        heads: Query heads in a block with attention.
        embedding: Of tokens alone. The residual stream starts as the first block's input.
        final_norm: None if the model has none.
        attention_blocks: The block of each layer of attention weights that the model gives.
        is_causal: Whether no token attends to a later one.
        has_sinks: Whether rows of attention sum to less than 1 by design, as in GPT-OSS.
    """

    def __init__(self, name: str, network: Any, block_count: int, heads: int) -> None:
        self.name, self.heads = name, heads
        self.embedding = network.get_input_embeddings()
        self.unembedding = network.get_output_embeddings()
        config = network.config.get_text_config()
        self.residual_scale = float(getattr(config, "residual_multiplier", None) or 1)
        modules = _find_blocks(name, network, block_count)
        trial = _TrialPass(network, modules, heads)
        self.blocks = [trial.parts_of(module, self.residual_scale) for module in modules]
        self.final_norm = trial.first_norm_after(modules[-1])
        self.attention_blocks = [n for n, b in enumerate(self.blocks) if b.attention is not None]
        self.is_causal = not any(weights.triu(1).any() for weights in trial.attending.values())
        self.has_sinks = any(hasattr(block.attention, "sinks") for block in self.blocks)
        ablatable = [n for n, block in enumerate(self.blocks) if block.projection is not None]
        with self.ablating((n, head) for n in ablatable for head in range(heads)):
            if _try_network(network).logits.equal(trial.logits):
                self.blocks = [replace(block, projection=None) for block in self.blocks]

    @property
    def adds_up(self) -> bool:
        """Whether every block's output is its input plus its mixer's and its MLP's."""
        return all(block.mlp_output is not None for block in self.blocks)

    def require_heads(self, heads: Iterable[Head]) -> None:
        """Refuse heads whose output cannot be changed."""
        for number, head in heads:
            if self.blocks[number].attention is None:
                others = ", ".join(map(str, self.attention_blocks)) or "none"
                cause = f"layer {number} has no attention; the layers that do are {others}"
            elif self.blocks[number].projection is None:
                cause = "the model's output does not follow an output projection there"
            else:
                continue
            raise UnsupportedError(self.name, f"head {number}.{head} cannot be ablated: {cause}")

    @contextmanager
    def ablating(self, heads: Iterable[Head]) -> Iterator[None]:
        """Zero the heads' outputs where they enter the output projection.

        There each query head has a slice of its own, also when heads share keys and values.
        """
        heads = sorted(heads)
        self.require_heads(heads)
        with ExitStack() as hooks:
            for number, group in itertools.groupby(heads, key=lambda head: head[0]):
                block = self.blocks[number]
                zero = partial(_zero_heads, [head for _, head in group], block.head_size)
                hooks.enter_context(block.projection.register_forward_pre_hook(zero))
            yield

    @contextmanager
    def giving_weights(self, blocks: Collection[int]) -> Iterator[None]:
        """Have the other blocks drop their attention weights at once, which frees the memory."""
        with ExitStack() as hooks:
            for number in set(self.attention_blocks).difference(blocks):
                attention = self.blocks[number].attention
                # Ahead of the hook with which transformers collects them.
                hooks.enter_context(attention.register_forward_hook(_drop_weights, prepend=True))
            yield


def _drop_weights(_: Any, inputs: Any, output: Any) -> tuple[Any, ...]:
    return (output[0], *(None if getattr(part, "ndim", 0) == 4 else part for part in output[1:]))


def states_of(output: Any) -> Any:
    """The hidden states in a module's output, which may come with other things."""
    return output[0] if isinstance(output, tuple | list) and output else output


def _zero_heads(heads: list[int], size: int, _: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    outputs = inputs[0].unflatten(-1, (-1, size)).clone()
    outputs[..., heads, :] = 0
    return (outputs.flatten(-2), *inputs[1:])


class _TrialPass:
    """What every module took and gave for a few tokens, in the order in which they finished."""

    def __init__(self, network: Any, blocks: list[Any], heads: int) -> None:
        self._heads = heads
        self._inputs: dict[Any, Any] = {}
        self._outputs: dict[Any, Any] = {}
        #: The modules that gave attention weights, with them.
        self.attending: dict[Any, Any] = {}
        with ExitStack() as hooks:
            for module in network.modules():
                hooks.enter_context(module.register_forward_hook(self._note_output))
                if module in blocks or hasattr(module, "weight"):
                    hook = module.register_forward_pre_hook(self._note_input, with_kwargs=True)
                    hooks.enter_context(hook)
            self.logits = _try_network(network).logits

    def parts_of(self, block: Any, scale: float) -> BlockParts:
        inside = set(block.modules()) - {block}
        attention = next((module for module in self.attending if module in inside), None)
        named = (getattr(attention, name, None) for name in _PROJECTION_NAMES)
        projection = next((module for module in named if module in self._inputs), None)
        head_size = 0 if projection is None else self._inputs[projection].shape[-1] // self._heads
        mixer, mlp = self._summands(block, inside, scale)
        return BlockParts(block, attention, projection, head_size, mixer, mlp)

    def first_norm_after(self, block: Any) -> Any:
        finished = list(self._outputs)
        return next(filter(_is_norm, finished[finished.index(block) :]), None)

    def _summands(self, block: Any, inside: set[Any], scale: float) -> tuple[Any, Any]:
        """The two modules whose outputs the block adds to the residual stream, if there are two."""
        import torch

        before, after = self._inputs[block], self._outputs[block]
        if before.numel() != after.numel():
            return None, None
        gain = after.float().flatten() - before.float().flatten()
        outputs = {
            module: scale * states.float().flatten()
            for module, states in self._outputs.items()
            if module in inside and states.numel() == gain.numel()
        }
        misses = {
            (first, second): (gain - outputs[first] - outputs[second]).norm().item()
            for first, second in itertools.combinations(outputs, 2)
        }
        # Of modules that pass the same values on, the outermost finishes last.
        best = min(reversed(misses), key=misses.__getitem__, default=None)
        size = max(before.float().norm().item(), after.float().norm().item())
        if best is None or not misses[best] <= _ROUNDINGS * torch.finfo(after.dtype).eps * size:
            return None, None
        return best

    def _note_input(self, module: Any, inputs: tuple[Any, ...], named: dict[str, Any]) -> None:
        states: Any = inputs[0] if inputs else named.get("hidden_states")
        if hasattr(states, "clone"):
            self._inputs[module] = states.clone()

    def _note_output(self, module: Any, inputs: Any, output: Any) -> None:
        states = states_of(output)
        if hasattr(states, "clone"):
            self._outputs[module] = states.clone()  # some models add to it in place
        square = (1, self._heads, len(_TRIAL_TOKENS), len(_TRIAL_TOKENS))
        for other in output[1:] if isinstance(output, tuple | list) else ():
            if getattr(other, "shape", None) == square:
                self.attending[module] = other


def _try_network(network: Any) -> Any:
    import torch

    with torch.no_grad():
        tokens = torch.tensor([_TRIAL_TOKENS], device=network.device)
        return network(input_ids=tokens, output_attentions=True, use_cache=False)


def _find_blocks(name: str, network: Any, count: int) -> list[Any]:
    from torch.nn import ModuleList

    for module in network.get_decoder().modules():
        if isinstance(module, ModuleList) and len(module) == count:
            return list(module)
    raise UnsupportedError(name, f"has no list of {count} layers, as GPT-2 and Llama models do")


def _is_norm(module: Any) -> bool:
    return "Norm" in type(module).__name__
