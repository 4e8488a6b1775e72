"""Model weights in safetensors files, ordinary or HCT-compressed."""
