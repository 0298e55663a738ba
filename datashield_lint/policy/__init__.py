"""Rules, limits and waivers: scores in, findings and a verdict out."""
