"""Records what Hugging Face transformers computes, for reference_test.go.

    pip install torch transformers tokenizers==0.23.3
    python models.py random smollm2 granite

Everything runs in float32 on the CPU.
"""

import json
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

Record = dict[str, Any]

HERE = Path(__file__).parent
TOKENIZERS = HERE / "../../internal/checkpointtest/tokenizers"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"

PROMPTS = [
    "The lighthouse keeper",
    "Once upon a time, in a village by the sea,",
    "def fibonacci(n):\n    ",
    "The capital of France is",
    "1, 1, 2, 3, 5, 8, 13,",
    "Le phare se trouve au bout de la jetée, et",
    "Ingredients:\n- 250 g flour\n- 2 eggs\n-",
    "SELECT name, count(*) FROM ships",
    "A GPU runs out of memory when",
    "灯塔 means lighthouse 🙂 and",
]
CONVERSATIONS = [
    [{"role": "user", "content": "What is the capital of Norway?"}],
    [
        {"role": "system", "content": "Answer briefly."},
        {"role": "user", "content": "What is 12 + 30?"},
        {"role": "assistant", "content": " 42.\n"},
        {"role": "user", "content": "\nWhy is a < b <| the sky blue?"},
    ],
]

# Rows of 256 and 512 are whole K-quant blocks.
SHAPE: Record = {
    "num_hidden_layers": 2,
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "vocab_size": 640,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
}
# So short an original window puts frequencies in all three bands.
LLAMA3: Record = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN: Record = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
GRANITE_MOE: Record = {
    "model_type": "granitemoe",
    "intermediate_size": 256,
    "num_local_experts": 5,
    "num_experts_per_tok": 2,
    "embedding_multiplier": 12.0,
    "attention_multiplier": 0.0625,
    "residual_multiplier": 0.6,
    "logits_scaling": 6.0,
}
GEMMA3: Record = {"model_type": "gemma3_text", "sliding_window": 12, "query_pre_attn_scalar": 64}
QWEN3_MOE: Record = {"model_type": "qwen3_moe", "moe_intermediate_size": 256, "num_experts": 4, "num_experts_per_tok": 2}
SLIDING, FULL = "sliding_attention", "full_attention"
RANDOM_PROMPT = "the keeper counted 1234567 ships as they came in, and it's the LAMP that was lit: if (x != y) { return café }"
RANDOM: list[tuple[str, str, str, int, Record]] = [
    ("llama3-tied", "llama-bpe", "BF16", 1, {"model_type": "llama", "rope_theta": 500000.0, "rope_scaling": LLAMA3}),
    ("llama3-untied", "llama-bpe", "F16", 3, {"model_type": "llama", "rope_parameters": LLAMA3 | {"rope_theta": 20000.0}}),
    ("llama2-untied", "sentencepiece", "F16", 1, {"model_type": "llama", "num_key_value_heads": 4}),
    ("qwen2-tied", "qwen2", "BF16", 1, {"model_type": "qwen2", "rope_theta": 1000000.0}),
    ("qwen2-untied", "qwen2", "F32", 2, {"model_type": "qwen2", "num_key_value_heads": 1}),
    ("qwen3-tied", "qwen2", "BF16", 1, {"model_type": "qwen3", "head_dim": 128, "rope_theta": 1000000.0}),
    ("qwen3-untied", "qwen2", "F32", 1, {"model_type": "qwen3", "head_dim": 32, "num_attention_heads": 8}),
    ("llama-biased-untied", "gpt-2", "F32", 1, {"model_type": "llama", "attention_bias": True, "mlp_bias": True, "rope_scaling": {"type": "linear", "factor": 4.0}}),
    ("qwen2-yarn-tied", "qwen2", "BF16", 1, {"model_type": "qwen2", "rope_scaling": YARN | {"attention_factor": 1.3}}),
    ("granitemoe-tied", "smollm", "BF16", 1, GRANITE_MOE),
    ("gemma3-tied", "sentencepiece", "BF16", 1, GEMMA3 | {"sliding_window_pattern": 2, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}),
    ("qwen3_moe-untied", "qwen2", "BF16", 2, QWEN3_MOE | {"norm_topk_prob": True}),
]
# llama.cpp runs these with a setting left out, or not at all.
BEYOND_LLAMA_CPP: list[tuple[str, str, str, int, Record]] = [
    ("mistral-untied", "sentencepiece", "BF16", 1, {"model_type": "mistral", "sliding_window": 10}),
    ("qwen3-sliding-tied", "qwen2", "BF16", 1, {
        "model_type": "qwen3", "use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1, "attention_bias": True,
        "rope_parameters": YARN | {"rope_theta": 500.0, "beta_fast": 4, "beta_slow": 2, "mscale": 2.0, "mscale_all_dim": 0.5},
    }),
    ("granitemoe-fused-untied", "smollm", "F32", 1, GRANITE_MOE | {"attention_bias": True, "intermediate_size": 24}),
    ("gemma3-typed-untied", "sentencepiece", "F32", 1, GEMMA3 | {
        "num_hidden_layers": 3, "layer_types": [FULL, SLIDING, SLIDING], "query_pre_attn_scalar": 24, "attention_bias": True,
        "rope_parameters": {FULL: YARN | {"rope_theta": 30000.0}, SLIDING: {"rope_type": "default", "rope_theta": 200.0}},
    }),
    ("qwen3_moe-fused-tied", "qwen2", "F16", 1, QWEN3_MOE | {
        "num_hidden_layers": 4, "decoder_sparse_step": 2, "mlp_only_layers": [3], "use_sliding_window": True, "sliding_window": 14,
    }),
]


def weights(name: str, count: int) -> torch.Tensor:
    """The formula of checkpointtest.Weights."""
    x = (np.arange(count, dtype=np.uint64) + np.uint64(zlib.crc32(name.encode()) << 32)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    byte = torch.from_numpy((x >> np.uint64(56)).astype(np.int64))
    return (64 + byte // 2) / 128 if "norm" in name else (byte - 128) / 1024


def greedy(model: PreTrainedModel, prompt: list[int], count: int) -> tuple[list[int], torch.Tensor]:
    """Returns the tokens, end-of-sequence or not, and the logits of the last."""
    tokens: list[int] = []
    cache = None
    for _ in range(count):
        output = model(torch.tensor([tokens[-1:] or prompt]), past_key_values=cache, use_cache=True)
        logits, cache = output.logits[0, -1], output.past_key_values
        tokens.append(int(logits.argmax()))
    return tokens, logits


def real_records(name: str, prompts: list[str], conversations: list[list[dict[str, str]]]) -> Iterator[Record]:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    # AutoTokenizer only renders: in transformers 5 it leaves out these models' digit splitting.
    renderer, tokenizer = AutoTokenizer.from_pretrained(name), Tokenizer.from_pretrained(name)
    inputs: list[tuple[Record, str]] = [({"text": text}, text) for text in prompts]
    for messages in conversations:
        inputs.append(({"messages": messages}, renderer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)))
    for record, text in inputs:
        prompt = tokenizer.encode(text).ids
        yield record | {"prompt": prompt, "tokens": greedy(model, prompt, 32)[0]}


def random_model(config: Record, fused: bool) -> tuple[PreTrainedModel, dict[str, list[int]]]:
    """Returns a model with the formula's weights, and the shapes in its checkpoint.

    A fused checkpoint has experts as transformers holds them, not as they were published.
    """
    # transformers changes the dictionaries that it is given.
    blank = AutoModelForCausalLM.from_config(AutoConfig.for_model(**json.loads(json.dumps(config))))
    with tempfile.TemporaryDirectory() as folder:
        blank.save_pretrained(folder, save_original_format=not fused)
        path = Path(folder, "model.safetensors")
        tensors = {key: weights(key, t.numel()).reshape(t.shape).float() for key, t in load_file(path).items()}
        save_file(tensors, path, {"format": "pt"})
        Path(folder, "config.json").write_text(json.dumps(config))
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model, {key: list(t.shape) for key, t in tensors.items()}


def random_records() -> Iterator[Record]:
    for case in RANDOM + BEYOND_LLAMA_CPP:
        name, tokenizer, dtype, shards, settings = case
        config = SHAPE | settings | {"tie_word_embeddings": name.endswith("-tied")}
        model, shapes = random_model(config, "-fused-" in name)
        prompt = Tokenizer.from_file(str(TOKENIZERS / f"{tokenizer}.json")).encode(RANDOM_PROMPT).ids
        tokens, logits = greedy(model, prompt, 8)
        yield {
            "name": name,
            "portable": case in RANDOM,
            "model": {"config": config, "tokenizer": tokenizer, "dtype": dtype, "shards": shards, "shapes": shapes},
            "text": RANDOM_PROMPT,
            "prompt": prompt,
            "tokens": tokens,
            "logits": [float(f"{value:.6g}") for value in logits[:128].tolist()],
        }


def save(name: str, records: Iterator[Record]) -> None:
    (HERE / name).write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))


if __name__ == "__main__":
    RECORDS = {
        "random": random_records(),
        "smollm2": real_records(SMOLLM2, PROMPTS, CONVERSATIONS),
        # Without a system message, Granite's template adds the date.
        "granite": real_records(GRANITE, PROMPTS[1:4], CONVERSATIONS[1:]),
    }
    with torch.no_grad():
        for wanted in sys.argv[1:]:
            save(f"{wanted}.jsonl", RECORDS[wanted])
