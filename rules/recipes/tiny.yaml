format: 1
name: tiny
version: 1
# The safety layers are what the layer search finds with `search_strengths: [0.3]`.
models:
  - name: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
    gate_layers: [15, 18]
    safety_layers: [17, 13, 20]
