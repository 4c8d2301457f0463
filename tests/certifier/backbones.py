"""Tiny random language models of real architectures, saved as the hub would deliver them."""

import tokenizers
import torch
import transformers

CHAT = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_WORDS = "Normal Probe DoS CredentialAccess Exploitation Classify this network flow forward backward packets"


def tiny_backbone(folder, architecture="llama"):
    words = tokenizers.ByteLevelBPETokenizer()
    words.train_from_iterator(
        [*_WORDS.split(), _WORDS, " Normal"], min_frequency=1, special_tokens=["<|im_start|>", "<|im_end|>"]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words._tokenizer, chat_template=CHAT)
    tokenizer.save_pretrained(folder)
    shape = {
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "vocab_size": len(tokenizer),
    }
    if architecture != "gpt2":
        shape |= {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
    config = transformers.AutoConfig.for_model(architecture, bos_token_id=0, eos_token_id=1, **shape)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)
