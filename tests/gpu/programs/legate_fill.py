"""Starts Legate on one GPU, and fills a store."""

import os

os.environ["LEGATE_AUTO_CONFIG"] = "0"
os.environ["LEGATE_CONFIG"] = "--gpus 1 --cpus 1 --fbmem 2000 --sysmem 1000"

import numpy as np  # noqa: E402
from legate import core  # noqa: E402

runtime = core.get_legate_runtime()
store = runtime.create_store(core.types.int64, shape=(1024,))
runtime.issue_fill(store, 7)
total = np.asarray(store.get_physical_store().get_inline_allocation()).sum()
print(core.get_machine().count(core.TaskTarget.GPU), total)
