"""What must hold for every reference model and every ablation, on tiny random backbones."""

import random
from dataclasses import replace
from functools import cache

import pytest
import torch
from transformers import AutoModel

import dqbench
from dqbench import Dialogue, Knowledge, plugins
from dqbench.adapters.lookup import REFERENCE
from dqbench.dialogue import Link
from dqbench.knowledge import KnowledgeChoice
from dqbench.models.backbones import load_backbone, load_featuriser
from dqbench.models.blocks.attention import Attention, Duma
from dqbench.models.blocks.utterance_graph import DenseRgcn
from dqbench.models.checkpoint import open_checkpoint, save_checkpoint
from dqbench.models.trained import TrainedReader, snapshot
from dqbench.models.training.examples import collate_lessons, training_lessons
from dqbench.models.training.settings import make_recipe
from dqbench.scoring import score_row
from dqbench.spans.decode import best_spans
from dqbench.spans.runtime import choose_runtime

PAPER_STYLE = {"residual": False, "layout": "dialogue-first", "separators": True}
PAPER_SUP = PAPER_STYLE | {"key_prior": "decoding", "hide_name": "branch"}
VARIANTS = [
    *((name, {}) for name in REFERENCE),
    ("bert", {"head": "conditional", **PAPER_STYLE}),
    ("sup", PAPER_SUP),
    ("limn", PAPER_SUP),
    ("limn", {"pretraining": "none"}),
    ("limn", {"memory": "none"}),
    ("limn", {"interaction": False}),
    ("limn", {"freeze": False}),
    ("limn", {"memory": "attention"}),
    ("limn", {"memory": "gnn"}),
    ("limn", {"head": "linear"}),
    ("graph", {"residual": False, "activation": "sigmoid", "depth": 1, "reach": "mentions"}),
    ("graph", {"edges": "coreference", "layer": "gcn"}),
    ("graph", {"edges": "relations", "depth": 5}),
    ("graph", {"layer": "gat", "markers": False}),
    ("graph", {"triples_as_text": 24}),
    ("rnet", {"graph": True}),
    *((name, PAPER_STYLE) for name in ("sup-biden", "maskattn-graph", "cada")),
]
every_variant = pytest.mark.parametrize(("name", "options"), VARIANTS, ids=lambda value: str(value).replace("'", ""))
cuda = [pytest.mark.cuda, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")]


class Rig:
    """A fresh model, with six short examples of which one is unanswerable."""

    def __init__(self, backbone, name, options):
        architecture = plugins.imported(REFERENCE[name])
        options = {
            "backbone": backbone,
            "freeze_embeddings": False,
            **({"width": 32} if name == "rnet" else {}),
            **options,
        }
        self.recipe = make_recipe(name, architecture, "quick", "demo", 0, options)
        settings = self.recipe.settings
        torch.manual_seed(0)
        loaded = load_backbone(settings)
        self.model = architecture(loaded, self.recipe.options, settings)
        self.featuriser = load_featuriser(backbone, self.model)
        if name == "rnet":
            self.model.encoder.read_vocabulary(self.featuriser.tokenizer, None)
        self.model.freeze()
        self.examples = short_examples()
        lessons = training_lessons(self.examples, self.featuriser, replace(settings, strategy="shortest"), 0, 0)
        self.batch = collate_lessons(lessons, self.model.collate, self.featuriser)
        self.queries = [example.query for example in self.examples]

    def reader(self, device="cpu", precision="fp32"):
        return TrainedReader(snapshot(self.model), self.featuriser, choose_runtime(device, precision), threshold=0.5)

    def loss(self):
        return sum(self.model(self.batch).losses.values())


@cache
def short_examples():
    chosen = {}
    for example in KnowledgeChoice(("gold",)).attach(dqbench.load_dataset("demo", "train")).examples:
        answers = tuple(a for a in example.answers if a.utterance < 3)
        if (answers or not example.answers) and (len(chosen) == 5) != bool(answers):
            known = example.dialogue.knowledge
            known = Knowledge(tuple(m for m in known.mentions if m.utterance < 4), known.relations)
            dialogue = Dialogue(example.dialogue.id, example.dialogue.utterances[:4], known)
            chosen.setdefault(
                dialogue.id, replace(example, query=replace(example.query, dialogue=dialogue), answers=answers)
            )
        if len(chosen) == 6:
            return list(chosen.values())


def spans(predictions):
    return [replace(prediction, no_answer_probability=None, confidence=None) for prediction in predictions]


@every_variant
def test_overfits_a_few_examples(backbones, name, options):
    rig = Rig(backbones["bert"], name, options)
    optimizer = torch.optim.AdamW(rig.model.train().parameters(), 5e-3, fused=True)
    for _ in range(12):
        for _ in range(10):
            optimizer.zero_grad()
            rig.loss().backward()
            torch.nn.utils.clip_grad_norm_(rig.model.parameters(), 1)  # as the Trainer does
            optimizer.step()
        predictions = rig.reader().predict(rig.queries)
        exact = [score_row(e, p).scores["em"] for e, p in zip(rig.examples, predictions, strict=True)]
        if all(exact):
            break
    assert exact == [100] * 6


@every_variant
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
def test_every_trainable_parameter_gets_a_gradient(backbones, name, options, device):
    rig = Rig(backbones["bert"], name, options)
    rig.model, rig.batch = rig.model.to(device).train(), rig.batch.to(device)
    with torch.autocast(device, torch.bfloat16):
        loss = rig.loss()
    loss.backward()
    for key, parameter in rig.model.named_parameters():
        if parameter.requires_grad:
            assert parameter.grad is not None, key
            assert parameter.grad.isfinite().all(), key
            # A bias in front of a softmax has a gradient of exactly zero.
            assert key.endswith("bias") or parameter.grad.any(), key


@every_variant
def test_inference_is_stable(backbones, name, options, demo, tmp_path):
    """Batched equals alone, and saving and loading changes nothing."""
    rig = Rig(backbones["roberta"], name, options | {"window": 128})
    reader, data = rig.reader(), KnowledgeChoice(("gold",)).attach(demo.with_examples(demo.examples[::12]))
    together = reader.predict(data.queries)
    alone = [reader.predict([query])[0] for query in data.queries]
    assert spans(alone) == spans(together)
    probabilities = [[p.no_answer_probability for p in side] for side in (alone, together)]
    assert probabilities[0] == pytest.approx(probabilities[1], rel=1e-3)

    save_checkpoint(tmp_path, rig.model, rig.featuriser, rig.recipe.to_json() | {"dataset": "demo", "extra_data": []})
    loaded = TrainedReader(*open_checkpoint(tmp_path).load(), reader.runtime, threshold=0.5)
    assert loaded.predict(data.queries) == together


@every_variant
@torch.no_grad()
def test_the_gold_reaches_only_the_targets(backbones, name, options):
    """On the way that training takes, where the gold is at hand: it moves no input, and no start's score."""
    rig = Rig(backbones["bert"], name, options)
    windows = [rig.featuriser.windows(*prepared)[0] for prepared in rig.featuriser.prepare(rig.queries)]
    blind = rig.model.collate(windows, rig.featuriser)
    expected = rig.model.eval()(blind)
    best = expected.spans.start.argmax(1, keepdim=True)
    for token in (0, -1):
        told = [replace(window, gold=range(window.span[token], window.span[token] + 1)) for window in windows]
        batch = rig.model.collate(told, rig.featuriser)
        torch.testing.assert_close(vars(replace(batch, gold=None, rivals=None, unanswerable=None)), vars(blind))
        output = rig.model(batch)
        torch.testing.assert_close(output.no_answer, expected.no_answer)
        if expected.spans.candidates is None:
            torch.testing.assert_close(output.spans.start, expected.spans.start)
        else:  # The end head is shown the gold start, so make that the start which decoding chose.
            forced = replace(batch, gold=expected.spans.candidates.gather(1, best).expand(-1, 2))
            torch.testing.assert_close(rig.model(forced).spans.start, expected.spans.start.gather(1, best))


@every_variant
@torch.no_grad()
def test_the_decoder_equals_exhaustive_search(backbones, name, options):
    rig = Rig(backbones["bert"], name, options)
    for module in rig.model.eval().modules():
        if hasattr(module, "beam"):
            module.beam = 512
    batch = replace(rig.batch, gold=None)
    scores = rig.model(batch).spans
    _, first, last, _ = best_spans(scores, batch, 7)
    for row in range(len(first)):
        segment, opens, closes = (t[row].tolist() for t in (batch.segment, batch.starts_word, batch.ends_word))
        starts = range(len(segment)) if scores.candidates is None else scores.candidates[row].tolist()
        totals = (scores.start[row, :, None] + scores.end[row]).tolist()
        assert sorted(starts) == list(range(len(segment)))
        legal = [
            (totals[k][j], i, j)
            for k, i in enumerate(starts)
            for j in range(i, min(i + 7, len(segment)))
            if segment[i] >= 0 and len(set(segment[i : j + 1])) == 1 and opens[i] and closes[j]
        ]
        assert max(legal)[1:] == (first[row], last[row])


@torch.no_grad()
def test_the_beam_pairs_each_end_with_its_own_start(backbones):
    rig = Rig(backbones["bert"], "sup", PAPER_STYLE)
    states = torch.randn(*rig.batch.real.shape, 32)
    scores = rig.model.head(states, states[:, 0], replace(rig.batch, gold=None)).scores
    for k in range(5):
        forced = rig.model.head(states, states[:, 0], replace(rig.batch, gold=scores.candidates[:, [k, k]])).scores
        torch.testing.assert_close(scores.end[:, k].softmax(-1), forced.end[:, 0].softmax(-1))


@pytest.mark.parametrize("name", REFERENCE)
def test_a_batch_of_unanswerable_questions_has_a_finite_loss(backbones, name):
    rig = Rig(backbones["bert"], name, {})
    gold = torch.full_like(rig.batch.gold, -1)
    losses = rig.model(replace(rig.batch, gold=gold, unanswerable=gold[:, 0] < 0)).losses
    assert losses["span"] == 0 < losses["answerable"]
    assert sum(losses.values()).isfinite()


@pytest.mark.parametrize("name", REFERENCE)
def test_the_forward_pass_never_reads_a_value_on_the_host(backbones, name):
    """A tensor on the meta device has no values, so any read would raise."""
    rig = Rig(backbones["bert"], name, {})
    model, batch = rig.model.to("meta"), rig.batch.to("meta")
    assert model.train()(batch).losses["span"].is_meta
    assert best_spans(model.eval()(replace(batch, gold=None)).spans, batch, 7)[0].is_meta


@pytest.mark.parametrize("family", ["bert", "electra", "roberta", "distilbert"])
@torch.no_grad()
def test_the_encoder_is_the_backbone_and_limn_starts_from_its_reader(backbones, family):
    rig, plain = Rig(backbones[family], "limn", {}), Rig(backbones[family], "bert", {})
    batch = replace(rig.batch, gold=None)
    inputs = {} if family == "distilbert" else {"token_type_ids": batch.token_type_ids}
    theirs = AutoModel.from_pretrained(backbones[family])(batch.input_ids, batch.real, **inputs).last_hidden_state
    torch.testing.assert_close(rig.model.eval().encoder(batch)[-1][batch.real], theirs[batch.real])
    ours, reader = rig.model(batch).spans, plain.model.eval()(batch).spans
    expected = reader.start.gather(1, ours.candidates)
    torch.testing.assert_close(ours.start.softmax(1), expected.softmax(1), atol=0.02, rtol=0)


def test_limn_memory_is_fixed_but_passes_gradients(backbones):
    rig = Rig(backbones["bert"], "limn", {})
    seen = []
    rig.model.memory.register_full_backward_hook(lambda module, inward, outward: seen.append(inward[0]))
    rig.model.memory.register_forward_pre_hook(lambda module, inputs: (inputs[0].clone(), inputs[1]))
    rig.loss().backward()
    assert seen[0].any()
    assert all(parameter.grad is None for parameter in rig.model.memory.parameters())


@pytest.mark.parametrize("name", ["sup", "limn"])
def test_the_speaker_loss_does_not_reach_the_backbone(backbones, name):
    rig = Rig(backbones["bert"], name, {})
    rig.model(rig.batch).losses["speaker"].backward()
    assert all(parameter.grad is None for parameter in rig.model.encoder.parameters())
    assert rig.model.speaker.layers[0].output.dense.weight.grad.any()


def test_duma_equals_two_passes_of_torchs_attention():
    torch.manual_seed(0)
    duma, reference = Duma(8, 2, dropout=0), torch.nn.MultiheadAttention(8, 2, batch_first=True)
    reference.in_proj_weight, reference.in_proj_bias = duma.attention.inputs.weight, duma.attention.inputs.bias
    reference.out_proj = duma.attention.output
    states, position = torch.randn(1, 9, 8), torch.arange(9)[None]
    a, b = states[:, :4], states[:, 4:7]
    expected = duma.fuse(reference(a, b, b)[0].mean(1), reference(b, a, a)[0].mean(1))
    torch.testing.assert_close(duma(states, position < 4, (position >= 4) & (position < 7)), expected)


def test_attention_is_safe_on_empty_rows():
    attention = Attention(8, 2, 0)
    assert not attention.attend(attention.project(torch.randn(1, 3, 8)), torch.zeros(1, 3, 3, dtype=torch.bool)).any()


def test_dense_rgcn_by_hand():
    layer = DenseRgcn(1, 2)
    layer.linear.weight.data, layer.linear.bias.data = torch.tensor([[1.0, 10.0]]), torch.zeros(1)
    edges = torch.stack([torch.eye(3), torch.tensor([[0, 1, 1], [1, 0, 0], [0, 0, 0]])]).bool()
    assert layer(torch.tensor([[[1.0], [2.0], [4.0]]]), edges[None]).flatten().tolist() == [31, 12, 4]


@pytest.mark.parametrize("name", [pytest.param(name, marks=cuda) for name in REFERENCE])
def test_cpu_and_cuda_agree(backbones, name, demo):
    rig = Rig(backbones["bert"], name, {})
    queries = random.Random(0).sample(demo.queries, 20)
    assert spans(rig.reader("cuda").predict(queries)) == spans(rig.reader("cpu").predict(queries))


def test_a_backbone_takes_no_kernels_from_the_hub(backbones):
    assert not load_backbone(Rig(backbones["bert"], "bert", {}).recipe.settings).use_kernels


@pytest.mark.parametrize("family", ["bert", "electra", "roberta", "distilbert"])
def test_cada_biases_every_layer_of_any_backbone(backbones, family):
    rig = Rig(backbones[family], "cada", {})
    rig.loss().backward()
    assert all(bias.weight.grad.any() for bias in rig.model.coreference_biases)


def test_discourse_links_by_hand(backbones):
    rig = Rig(backbones["bert"], "cada", {"hops": 2})
    links = Knowledge(links=(Link(0, 1, "QAP"), Link(1, 3, "Comment"), Link(0, 2, "unheard of")))
    turns = rig.queries[0].dialogue.utterances
    queries = [replace(rig.queries[0], dialogue=Dialogue("d", turns, known)) for known in (links, Knowledge())]
    windows = [rig.featuriser.windows(*prepared)[0] for prepared in rig.featuriser.prepare(queries)]
    batch = rig.model.collate(windows, rig.featuriser)
    linked, chain = ([row.nonzero().flatten().tolist() for row in mask] for mask in batch.extra["ancestors"])
    assert linked == [[0], [0, 1], [0, 2], [0, 1, 3]]
    assert chain == [[0], [0, 1], [0, 1, 2], [1, 2, 3]]
    other = Rig(backbones["bert"], "maskattn-graph", {"residual": False})
    start = other.model.eval()(other.model.collate(windows, other.featuriser)).spans.start
    assert not torch.allclose(start[0], start[1])
