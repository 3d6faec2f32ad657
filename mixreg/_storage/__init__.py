"""Saved models: versioned JSON without rows. docs/saving.md describes the format."""

import hashlib
import json
from typing import Any


def _checksum(content: Any) -> str:
    """The same in every version: it is checked before a file is migrated."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
