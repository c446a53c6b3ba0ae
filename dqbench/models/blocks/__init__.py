"""The parts that architectures are built from. No forward pass loops over examples or waits for the device."""

from dqbench.models.blocks.attention import Attention, Duma, Layer, PairBias
from dqbench.models.blocks.encoder import Encoder, span_layer
from dqbench.models.blocks.fusion import Fuse, Gate, faint, match
from dqbench.models.blocks.heads import Answerability, ConditionalHead, LinearHead, StreamsHead
from dqbench.models.blocks.key_utterance import KeyUtteranceHead
from dqbench.models.blocks.knowledge_graph import GraphFusion, GraphOptions, with_edges
from dqbench.models.blocks.pooling import masked_mean, same_speaker, to_token_pairs, to_tokens, utterance_vectors
from dqbench.models.blocks.speaker import SpeakerBranch
from dqbench.models.blocks.utterance_graph import DenseRgcn, turn_edges

__all__ = [
    "Answerability",
    "Attention",
    "ConditionalHead",
    "DenseRgcn",
    "Duma",
    "Encoder",
    "Fuse",
    "Gate",
    "GraphFusion",
    "GraphOptions",
    "KeyUtteranceHead",
    "Layer",
    "LinearHead",
    "PairBias",
    "SpeakerBranch",
    "StreamsHead",
    "faint",
    "masked_mean",
    "match",
    "same_speaker",
    "span_layer",
    "to_token_pairs",
    "to_tokens",
    "turn_edges",
    "utterance_vectors",
    "with_edges",
]
