"""The lung U-Net and its masks."""
