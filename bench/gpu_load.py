"""Keeps a GPU busy for the given share of 15 s, and prints its own count of that time and of its memory."""
import json
import sys
import time

import torch  # type: ignore[import]

share = float(sys.argv[1])
matrix = torch.empty(8192, 8192, device="cuda", dtype=torch.bfloat16)
busy_seconds = 0.0
began = time.monotonic()
while (age := time.monotonic() - began) < 15:
    if busy_seconds >= share * age:
        time.sleep(0.01)
        continue
    before, after = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    before.record()
    for _ in range(10):
        matrix @ matrix
    after.record()
    after.synchronize()
    busy_seconds += before.elapsed_time(after) / 1000
print(json.dumps({"busy_seconds": round(busy_seconds, 2), "memory_bytes": torch.cuda.max_memory_reserved()}))
