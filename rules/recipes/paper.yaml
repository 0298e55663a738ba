# The three source models of DataShield (Wu et al. 2026). Build this on a GPU.
# The build pins each model to the revision that it finds, and searches its layers.
format: 1
name: paper
version: 1
models:
  - name: Qwen/Qwen2.5-7B-Instruct
  - name: mistralai/Mistral-7B-Instruct-v0.3
  - name: meta-llama/Meta-Llama-3-8B-Instruct
