"""Small GGUFs of each kind of native decision model, which the real engine loads as such."""

from functools import cache

from decision_lab.local.cache import cache_entry
from decision_lab.local.convert import convert_smollm2
from decision_lab.local.models import LocalModel, download_checkpoint
from tools.hybrid_model import add_hybrid
from tools.random_weights import random_model

WIDTH = 256
LAYA_HEAD_TOKENS = 96
TEMPLATE_KEY = "tokenizer.chat_template.systemone"
IMAGES = "{% for image in images %}{{ image }}{% endfor %}"


def shown(name):
    return f"{{{{ {name} if {name} is string else {name} | tojson }}}}"


DESCRIBED = "{{ o.key }}{% if o.description %}: " + shown("o.description") + "{% endif %}"
LETTERED = (
    f"<|im_start|>user\n{IMAGES}{shown('state')}\n{shown('instructions')}\n"
    "{% for o in options %}{{ 'ABCDEFGHIJKLMNOP'[loop.index0] }}. " + DESCRIBED + ";{% endfor %}"
    "<|im_end|>\n<|im_start|>assistant{{ '\\n' }}"
)
POINTED = (
    f"{shown('state')}\n{shown('instructions')}"
    "{% for o in options %} " + DESCRIBED + "<|box_end|>{% endfor %}<|im_end|>"
)
JOINT = (
    "{% if images %}{{ sep }}" + IMAGES + "{% endif %}{{ sep }}" + shown("state")
    + "{% for q in questions %}{{ sep }}{{ mark_question }}" + shown("q.instructions")
    + "{% for o in q.options %}{{ sep }} / {{ sep }}{{ mark_option }}" + DESCRIBED + "{% endfor %}"
    + "{{ sep }}.{% endfor %}"
)  # fmt: skip
# The two layouts of options that llama.cpp's converter writes for this kind, for a choice.
ENCODER_OPTIONS = {
    "laya": "{% if type == 'score' %}level {% endif %}" + DESCRIBED,
    "julia": "{% if o.description %}" + shown("o.description") + "{% else %}{{ o.key }}{% endif %}",
}


def mark(model, kind, template):
    model.writer.add_string(f"{model.writer.arch}.decision.type", kind)
    model.writer.add_string(TEMPLATE_KEY, template)


def lettered(model, kind):
    add_hybrid(model, WIDTH, 4)
    mark(model, kind, LETTERED)


def kev(model, _name):
    add_hybrid(model, WIDTH, 4, ["<|box_end|>"])
    mark(model, "kev", POINTED)
    model.writer.add_uint32("qwen35.embedding_length_out", 32)
    model.matrix("cls.output.weight", 32, WIDTH, bias=True)


def clef(model, _name):
    add_hybrid(model, WIDTH, 4)
    mark(model, "clef", JOINT)
    size = 32
    for key, count in {"routing_block_count": 1, "block_count": 1, "head_count": 2}.items():
        model.writer.add_uint32(f"clef.decision.{key}", count)
    model.writer.add_layer_norm_eps(1e-5)
    for block, attentions in enumerate([["cross_attn"], ["attn", "cross_attn"]]):
        name = f"dec.blk.{block}"
        for norm in ("attn_norm" if block else "cross_attn_norm_kv", "cross_attn_norm", "ffn_norm"):
            model.norm(f"{name}.{norm}", size, bias=True)
        for part in ("ffn_up", "ffn_down", *(f"{a}_{x}" for a in attentions for x in "qkvo")):
            model.matrix(f"{name}.{part}.weight", size, size, bias=True)
    model.norm("decision.hidden_norm", WIDTH, bias=True)
    for norm in ("option_summary", "field", "option"):
        model.norm(f"decision.{norm}_norm", size, bias=True)
    for part in (
        "memory",
        "question",
        "global",
        "option_question",
        "option_context",
        "option_lexical",
    ):
        model.matrix(f"decision.proj_{part}.weight", size, WIDTH)
    model.constant("decision.scales", 3, 1)
    model.matrix("token_types.weight", 3, size)
    model.matrix("decision.scorer.weight", size, 4 * size, bias=True)
    model.matrix("decision.scorer_out.weight", 1, size, bias=True)


def encoder(model, name):
    size, writer = 64, model.writer
    template = (
        "[CLS]{{ type }} question: " + shown("instructions") + "[SEP]{% for o in options %}[MASK] "
        + ENCODER_OPTIONS[name] + "{% endfor %}[SEP]" + shown("state") + "[SEP]"
    )  # fmt: skip
    mark(model, "laya", template)
    vocabulary = model.vocabulary(["[CLS]", "[SEP]", "[MASK]"])
    writer.add_sep_token_id(vocabulary - 2)
    writer.add_mask_token_id(vocabulary - 1)
    writer.add_token_type_count(3)
    writer.add_context_length(8192)
    writer.add_embedding_length(size)
    writer.add_feed_forward_length(size)
    writer.add_block_count(2)
    writer.add_head_count(2)
    writer.add_layer_norm_eps(1e-5)
    writer.add_causal_attention(False)
    writer.add_uint32("modern-bert.decision.block_count", 1)
    writer.add_uint32("modern-bert.decision.max_head_tokens", LAYA_HEAD_TOKENS)
    model.matrix("token_embd.weight", vocabulary, size)
    model.matrix("token_types.weight", 3, size)
    for norm in ("token_embd_norm", "output_norm", "blk.0.ffn_norm"):
        model.norm(norm, size)
    for norm in ("blk.1.attn_norm", "blk.1.ffn_norm", "cls.norm"):
        model.norm(norm, size, bias=True)
    for block, head in enumerate([False, True]):
        rows = {"attn_qkv": 3, "attn_output": 1, "ffn_up": 1 if head else 2, "ffn_down": 1}
        for part, times in rows.items():
            model.matrix(f"blk.{block}.{part}.weight", times * size, size, bias=head)
    model.matrix("cls.weight", size, size, bias=True)
    model.matrix("cls.output.weight", 1, size, bias=True)


KINDS = {
    "openjev": ("qwen35", lettered),
    "lev": ("qwen35", lettered),
    "kev": ("qwen35", kev),
    "clef": ("clef", clef),
    "laya": ("modern-bert", encoder),
    "julia": ("modern-bert", encoder),
}


@cache
def native_model(name):
    architecture, fill = KINDS[name]
    path = random_model(f"random-{name}", architecture, lambda model: fill(model, name))
    return LocalModel(path=path, source=name)


def marked_smollm2():
    """Real weights, marked as an OpenJev model, so that answers can be checked."""
    with cache_entry("smollm2-135m-openjev.gguf") as target:
        if not target.exists():
            marks = {"llama.decision.type": "openjev", TEMPLATE_KEY: LETTERED}
            checkpoint, unfinished = (
                download_checkpoint("smollm2-135m"),
                target.with_suffix(".part"),
            )
            convert_smollm2(checkpoint, unfinished, quantize=False, metadata=marks)
            unfinished.replace(target)
    return LocalModel(path=target, source="marked")


def projector():
    """A Qwen3-VL image encoder, as OpenJev and Clef have, for the models above."""

    def fill(model):
        size, patch, writer = 64, 16, model.writer
        writer.add_string("clip.projector_type", "qwen3vl_merger")
        writer.add_bool("clip.has_vision_encoder", True)
        numbers = {
            "embedding_length": size,
            "feed_forward_length": size,
            "block_count": 1,
            "projection_dim": WIDTH,
            "attention.head_count": 2,
            "image_size": 4 * patch,
            "patch_size": patch,
        }
        for key, number in numbers.items():
            writer.add_uint32(f"clip.vision.{key}", number)
        writer.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-6)
        for key in ("image_mean", "image_std"):
            writer.add_array(f"clip.vision.{key}", [0.5] * 3)
        model.matrix("v.patch_embd.weight", size, 3, patch, patch, bias=True)
        model.matrix("v.patch_embd.weight.1", size, 3, patch, patch)
        model.matrix("v.position_embd.weight", 16, size)
        for norm in ("v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln"):
            model.norm(norm, size, bias=True)
        for part, times in {"attn_qkv": 3, "attn_out": 1, "ffn_up": 1, "ffn_down": 1}.items():
            model.matrix(f"v.blk.0.{part}.weight", times * size, size, bias=True)
        model.matrix("mm.0.weight", 4 * size, 4 * size, bias=True)
        model.matrix("mm.2.weight", WIDTH, 4 * size, bias=True)

    return random_model("random-projector", "clip", fill)
