"""LoRA fine-tuning, and measuring how safe the result is."""
