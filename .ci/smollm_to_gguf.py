"""Converts SmolLM2's bf16 safetensors to an f16 GGUF file: smollm_to_gguf.py FOLDER OUTPUT"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np

folder, output = Path(sys.argv[1]), sys.argv[2]
config, tokenizer, tokenizer_config = (
    json.loads((folder / f"{name}.json").read_bytes())
    for name in ("config", "tokenizer", "tokenizer_config")
)
heads, kv_heads = config["num_attention_heads"], config["num_key_value_heads"]

writer = gguf.GGUFWriter(output, "llama")
writer.add_name(folder.name)
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads)
writer.add_head_count_kv(kv_heads)
writer.add_rope_freq_base(config["rope_theta"])
writer.add_rope_dimension_count(config["hidden_size"] // heads)
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_vocab_size(config["vocab_size"])
writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)

vocab, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(sorted(vocab, key=vocab.get))
writer.add_token_types([3 if index in special else 1 for index in range(len(vocab))])
writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(tokenizer_config["chat_template"])

raw = (folder / "model.safetensors").read_bytes()
start = 8 + struct.unpack("<Q", raw[:8])[0]
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, entry in json.loads(raw[8:start]).items():
    if name == "__metadata__":
        continue
    assert entry["dtype"] == "BF16"
    first, last = entry["data_offsets"]
    halves = np.frombuffer(raw, "<u2", (last - first) // 2, start + first)
    tensor = (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])
    if count := heads if "q_proj" in name else kv_heads if "k_proj" in name else 0:
        # llama.cpp's RoPE row order
        tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
    writer.add_tensor(
        names.get_name(name, try_suffixes=(".weight",)),
        tensor.astype("f2") if tensor.ndim == 2 else tensor,
    )
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
