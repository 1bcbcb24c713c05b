"""What callers use: selection, batches, and judging without a scenario."""
