format: 1
name: tiny
version: 1
models:
  - name: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
    gate_layers: [15, 18]
